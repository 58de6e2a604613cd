import math
import shutil
import subprocess

import pytest

import fairstream_eval as fs

LEARNERS = ["adaptive-parity", "hoeffding-tree", "FABBOO", "reweighting", "massaging"]
LEARNERS += ["HoeffdingAdaptiveTreeClassifier", "FARF (recorded)", "WWW_λ=0.5"]
WIDE = fs.TextTable(
    "Parity.",
    ["scenario", *LEARNERS],
    [[f"student-grade-adjustment {k}", *[(f"0.{k:03}†", "± 0.012")] * 8] for k in range(21)],
    across="learner",
)


def test_plain_values_are_aligned_and_names_stay_text():
    table = fs.TextTable.of(["name", "value"], [["\x1b", 1_000], [None, math.nan], [True, -1e-9]])
    assert table.lines() == ["name  value", r"\x1b  1,000", "        n/a", "True  0.000"]


def test_transposing_keeps_each_entry_with_its_row_column_and_heading():
    rows = ["first", ["x", "1", "2"], ["y", "3", "4"], "second", ["x", "5", "6"], ["y", "7", "8"]]
    table = fs.TextTable("", ["down", "a", "b"], rows, across="across").transposed()
    assert table.header == ["across", "x", "y"]
    first, second = [("a", "1", "3"), ("b", "2", "4")], [("a", "5", "7"), ("b", "6", "8")]
    assert table.rows == ["first", *first, "second", *second]
    assert repr(WIDE.transposed().transposed()) == repr(WIDE)
    with pytest.raises(fs.InputError, match="same named rows"):
        fs.TextTable("", ["down", "a", "b"], rows[:-1]).transposed()


def test_a_caption_stays_text_and_the_label_stands_once():
    latex = WIDE.latex(caption="50% of it", label="tab:main_result")
    assert "\\caption{50\\% of it}\n\\label{tab:main_result}\n" in latex
    assert latex.count(r"\label") == 1 < latex.count(r"\caption")
    assert r"\par\smallskip Parity." in latex
    with pytest.raises(fs.InputError, match="plain name"):
        WIDE.latex(label=r"x}\input{y")


@pytest.mark.parametrize("transpose", [False, True])
def test_a_wide_table_loses_no_entry(transpose):
    latex = WIDE.latex(transpose=transpose)
    assert [latex.count(f"0.{k:03}$^") for k in range(21)] == [8] * 21


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_eight_learners_fit_the_page(tmp_path):
    tables = WIDE.latex() + r"\clearpage" + WIDE.latex(transpose=True)
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "main.tex").write_text(source + tables + r"\end{document}", "utf-8")
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert "too large" not in done.stdout
