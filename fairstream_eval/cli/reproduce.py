"""`fairstream reproduce`: the paper's table and figures, and the leaderboard."""

from argparse import ArgumentParser, Namespace

from fairstream_eval.cli.reproduction import SEEDS, reproduce


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It takes minutes. Run it again with the same folder and it resumes."
    add = parser.add_argument
    add("folder", metavar="FOLDER", nargs="?", default="reproduction", help="(%(default)s)")
    add("--seeds", metavar="N", type=int, default=SEEDS, help="runs per stream (%(default)s)")
    add("--jobs", metavar="N", type=int, help="runs at a time (one per core)")


def run(options: Namespace) -> int:
    print(reproduce(options.folder, seeds=options.seeds, n_jobs=options.jobs))
    print(f"\nThe tables, figures and traces are in {options.folder}.")
    return 0
