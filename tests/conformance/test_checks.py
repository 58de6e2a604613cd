import pytest

from fairstream_eval.conformance import Check
from fairstream_eval.conformance.checks import expecting, run_checks

CHECKS = [
    Check("gap", "kept", "It matters.", lambda: None),
    Check("gap", "broken", "So does this.", lambda: "a table"),
]


def test_a_check_raises_its_whole_report():
    assert CHECKS[0]() is None
    with pytest.raises(AssertionError) as raised:
        CHECKS[1]()
    assert str(raised.value) == "gap breaks broken: So does this.\n\n    a table"


def test_a_report_with_a_failure_is_false():
    report = run_checks(CHECKS)
    assert not report
    assert (report.ok, report.passed) == (False, ["kept"])
    assert repr(report).endswith("a table\n\n1 kept, 1 broken")


def test_a_repeated_counterexample_is_printed_once():
    report = run_checks([*CHECKS, Check("gap", "again", "And this.", lambda: "a table")])
    assert repr(report).count("a table") == 1
    assert "As for broken." in repr(report)


def test_expected_failures_are_strict():
    known = run_checks(expecting(CHECKS, {"broken": "by design"}))
    assert known.ok
    assert [failure.name for failure in known.expected_failures] == ["broken"]
    [surprise] = run_checks(expecting(CHECKS, {"broken": "by design", "kept": "stale"})).failures
    assert "expected to fail: stale" in str(surprise)


def test_the_decorator_makes_one_item_per_law(pytester):
    pytester.makepyfile("""
        from fairstream_eval.conformance import Check, parametrize_with_checks

        @parametrize_with_checks(
            [Check("a", "kept", "", lambda: None), Check("a", "broken", "", lambda: "table")],
            [
                Check("b", "known", "", lambda: "table", "by design"),
                Check("b", "mended", "", lambda: None, "stale"),
            ],
        )
        def test_law(check):
            check()
    """)
    result = pytester.runpytest("-rfx")
    result.assert_outcomes(passed=1, failed=2, xfailed=1)
    result.stdout.fnmatch_lines(["FAILED *a-broken*", "FAILED *b-mended*", "XFAIL *by design"])
