import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import acme_ext
from acme_ext.cli.main import COMMANDS, main

LOG = """\
episode,x,action,reward,terminated,truncated,next_x
0,0.5,0,1,0,0,1.5
0,1.5,1,2,1,0,2.5
1,0.5,1,4,0,1,1.5
"""

# Runs the real command line, with other work in the place of `inspect`'s.
WITH_BODY = """
import sys
from acme_ext import errors
from acme_ext.cli import inspect, main
def run(**options):
{}
inspect.run = run
sys.exit(main.main(["inspect", "--data=log.csv", *sys.argv[1:]]))
"""


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=environment, timeout=120)


def run_with(body, *flags):
    done = python("-c", WITH_BODY.format(textwrap.indent(textwrap.dedent(body), "    ")), *flags)
    return done.returncode, done.stdout, done.stderr


def test_inspect_as_json(log, capsys):
    assert main(["inspect", f"--data={log}", "--columns=observation=x", "--num_actions=3", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    expected = {"episodes": 2, "transitions": 3, "terminated": 1, "truncated": 1, "mean_return": 3.5}
    assert summary.items() >= expected.items()
    assert len(summary["action_frequencies"]) == 3


def test_inspect_as_text(log, capsys):
    assert main(["inspect", f"--data={log}"]) == 0
    text = capsys.readouterr().out
    assert "2 (1 terminated, 1 truncated)" in text
    assert "mean 3.5, median 3.5, 3 to 4" in text
    assert "discrete: 0 (33.3%), 1 (66.7%)" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [("", "COMMAND"), ("inspct", "inspect"), ("inspect", "--data"), ("inspect --data=absent.csv", "absent.csv")],
)
def test_bad_input_exits_2_with_one_line(line, message, capsys):
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("error: ")
    assert message in err


def test_version():
    assert python("-m", "acme_ext", "--version").stdout == f"acme-ext {acme_ext.__version__}\n"


def test_help_bad_flags_and_inspect_load_no_tensorflow(log):
    lines = [[name, flag] for name in COMMANDS for flag in ("--help", "--bad")] + [["inspect", f"--data={log}"]]
    script = f"""
        import contextlib, sys
        from acme_ext.cli.main import main
        for line in {lines!r}:
            with contextlib.suppress(SystemExit):
                main(line)
        from acme_ext import *
        print("tensorflow" in sys.modules)
    """
    done = python("-c", textwrap.dedent(script))
    assert done.stdout.count("usage: acme-ext") == len(COMMANDS), done.stderr
    assert done.stdout.endswith("\nFalse\n"), done.stderr


def test_only_our_warnings_and_the_users_prints_reach_standard_error():
    body = """
        import contextlib, warnings
        import acme.tf.savers, tensorflow as tf
        with contextlib.suppress(ImportError):
            import gym
        tf.get_logger().warning("noise")
        warnings.warn("Mind\\nthe gap.", errors.InputWarning)
        print("debugging")
        return str(int(tf.function(lambda x: x + 1, jit_compile=True)(tf.ones([]))))
    """
    assert run_with(body) == (0, "2\n", "warning: Mind the gap.\ndebugging\n")


def test_native_messages_are_shown_on_request_or_after_a_bug():
    write = "import os; os.write(2, b'native\\n'); "
    assert run_with(write + "return 'ok'", "--verbose") == (0, "ok\n", "native\n")
    status, _, err = run_with(write + "1 / 0")
    assert status == 1
    assert err.startswith("native\nTraceback")


def test_other_errors_exit_1_without_a_traceback():
    assert run_with("raise errors.StorageError('The disk is full.')") == (1, "", "error: The disk is full.\n")


def test_ctrl_c():
    body = f"import signal; signal.signal(2, signal.default_int_handler); signal.raise_signal({signal.SIGINT:d})"
    assert run_with(body) == (130, "", "\nInterrupted.\n")
