def test_workers_in_another_folder_get_the_controllers_settings(run, project, tmp_path):
    project.makeini(
        """
        [pytest]
        fairstream = true
        fairstream_learner = mymodel:Fair
        fairstream_scenario = stationary
        fairstream_seeds = 1
        fairstream_limit = balanced_accuracy=0.99
        """
    )
    project.makepyfile(
        test_own="""
        from mymodel import Fair

        def test_own(fairstream):
            assert fairstream.evaluate(Fair).outcomes[0].status == "inaccurate"
        """
    )
    result = run(f"--dist=load --tx=popen//chdir={tmp_path} --rsyncdir=. -k 'verdict or test_own'")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["INACCURATE*"])


def test_exit_first_still_writes_the_report(run, project):
    options = "+only +learner=mymodel:Refuser +scenario=stationary +seeds=1 -k verdict"
    run(f"{options} -x -n1 +report=r.md").assert_outcomes(failed=1)
    assert "INACCURATE" in (project.path / "r.md").read_text()


def test_a_learner_that_ends_an_xdist_worker_is_in_the_report(run, project):
    options = "+only +learner=mymodel:Killer +scenario=stationary +seeds=1 -k verdict +jobs=1"
    run(f"{options} -n1 +report=r.md").assert_outcomes(failed=1)
    assert "CRASHED" in (project.path / "r.md").read_text()
