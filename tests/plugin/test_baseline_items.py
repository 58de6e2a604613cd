import json

OPTIONS = (
    "+only +seeds=2 +baseline=b.json -k baseline +scenario=group-switch +metrics=demographic_parity"
    " +segmentations=full,probed"
)


def test_record_pass_and_fail(run):
    missing = run(f"{OPTIONS} +learner=mymodel:Biased")
    missing.assert_outcomes(failed=1)
    missing.stdout.fnmatch_lines(["*b.json does not exist. Record it with --fairstream-update."])
    run(f"{OPTIONS} +learner=m=mymodel:Fair +update").assert_outcomes(passed=1)
    run(f"{OPTIONS} +learner=m=mymodel:Fair +baseline-mode=exact").assert_outcomes(passed=1)
    worse = run(f"{OPTIONS} +learner=m=mymodel:Biased")
    worse.assert_outcomes(failed=1)
    worse.stdout.fnmatch_lines(["score *old *new *difference*", "demographic_parity probed *"])
    run(f"{OPTIONS} +learner=m=mymodel:Biased +baseline-tolerance=0.9").assert_outcomes(passed=1)


def test_an_update_keeps_what_it_did_not_reach(run, project):
    path = project.path / "b.json"
    run(f"{OPTIONS} +learner=a=mymodel:Fair +learner=b=mymodel:Fair +update")
    before = json.loads(path.read_text())["learners"]
    crashing = "+learner='a=mymodel:Crasher(only_seed=1)' +learner=c=mymodel:Biased"
    run(f"{OPTIONS} {crashing} +update").assert_outcomes(failed=1, passed=1)
    after = json.loads(path.read_text())["learners"]
    assert after == before | {"c": after["c"]}


def test_an_update_leaves_a_file_that_it_cannot_read(run, project):
    path = project.path / "b.json"
    path.write_text('{"mine": 1}')
    run(f"{OPTIONS} +learner=mymodel:Fair +update").assert_outcomes(failed=1)
    assert path.read_text() == '{"mine": 1}'
