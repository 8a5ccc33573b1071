"""Runs programs against the real AMD SMI library on a node with made-up GPUs."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import gpus
import install
import metrics
import nodes
import sandbox


def setup(args: argparse.Namespace) -> None:
    if args.force or not install.READY.exists():
        install.setup(args.mirror, args.suite)
    print(install.PREFIX)


def node(args: argparse.Namespace) -> None:
    if args.dir.exists() and any(args.dir.iterdir()):
        sys.exit(f"rig: {args.dir} is not empty")
    model = gpus.MODELS.get(args.name)
    if args.partition != "SPX" and (not model or model.xcds == 1):
        sys.exit(f"rig: {args.name} has no partitions")
    if not model:
        if not Path(args.name).is_dir():
            sys.exit(f"rig: {args.name} is neither a folder nor one of {', '.join(gpus.MODELS)}")
        return nodes.wrap(args.dir, Path(args.name))
    count = model.gpus if args.gpus is None else args.gpus
    if not 0 <= count <= gpus.MAX_GPUS:
        sys.exit(f"rig: --gpus goes from 0 to {gpus.MAX_GPUS}")
    if args.metrics not in (None, *model.versions):
        sys.exit(f"rig: {args.name} has gpu_metrics {', '.join(sorted(model.versions))}")
    if args.partition != "SPX" and count > gpus.MAX_PARTITIONED_GPUS:
        sys.exit(f"rig: --partition takes at most {gpus.MAX_PARTITIONED_GPUS} GPUs")
    nodes.create(args.dir, gpus.State(args.name, count, args.metrics or model.versions[0], args.partition))


def made_up(folder: Path) -> gpus.State:
    state = nodes.load(folder)
    if state.model not in gpus.MODELS:
        sys.exit("rig: a recorded card has only the values in its files")
    return state


def advance(args: argparse.Namespace) -> None:
    state, start = made_up(args.dir), time.monotonic()
    if args.seconds < 0 or (args.every is not None and args.every <= 0):
        sys.exit("rig: time only goes forward")
    first, passed = state.seconds, 0.0
    while passed < args.seconds:
        if args.every:
            time.sleep(args.every)
        passed = min(time.monotonic() - start, args.seconds) if args.every else args.seconds
        nodes.update(args.dir, replace(state, seconds=first + passed))


def pin(args: argparse.Namespace) -> None:
    state = made_up(args.dir)
    if not 0 <= args.gpu < state.gpus:
        sys.exit(f"rig: the node has no GPU {args.gpu}")
    counts = {field.name: field.count for field in metrics.LAYOUTS[state.metrics]}
    for assignment in args.values:
        name, _, value = assignment.partition("=")
        if name not in counts:
            sys.exit(f"rig: gpu_metrics {state.metrics} has no field {name}")
        state.pinned.setdefault(str(args.gpu), {})[name] = [int(value, 0)] * counts[name]
    nodes.update(args.dir, state)


def show(args: argparse.Namespace) -> None:
    found = gpus.gpus_of(made_up(args.dir))
    print(json.dumps([{"address": g.address, "sysfs": f"/sys/{g.path}", "gpu_metrics": g.table()} for g in found]))


def run(args: argparse.Namespace) -> None:
    if not install.READY.exists():
        sys.exit("rig: run `rig setup` first")
    if not args.command:
        sys.exit("rig: no command given")
    nodes.load(args.dir)
    sandbox.run(args.dir, args.command)


def main() -> None:
    parser = argparse.ArgumentParser(prog="rig", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[[argparse.Namespace], None], summary: str) -> Callable[..., argparse.Action]:
        sub = commands.add_parser(action.__name__, help=summary, description=summary)
        sub.set_defaults(action=action)
        return sub.add_argument

    add = command(setup, "unpack Debian's AMD SMI packages into $RIG_HOME and print their prefix")
    add("--suite", default="forky")
    add("--mirror", help="default: the one apt uses here")
    add("--force", action="store_true", help="download again")
    add = command(node, "write a node")
    add("name", help=f"{', '.join(gpus.MODELS)}, or the folder of a recorded card")
    add("dir", type=Path)
    add("--gpus", type=int)
    add("--metrics", metavar="VERSION", help="of the gpu_metrics table")
    add("--partition", choices=gpus.PARTITIONS, default="SPX", help="the compute partition mode of an mi300x")
    add = command(run, "run a command that sees the node as /sys and /dev")
    add("dir", type=Path)
    add("command", nargs=argparse.REMAINDER)
    add = command(advance, "move the node's clock forward")
    add("dir", type=Path)
    add("seconds", type=float, nargs="?", default=1.0)
    add("--every", type=float, metavar="SECONDS", help="keep to real time, in steps this long")
    add = command(pin, "hold gpu_metrics fields at given values (-1 is all ones: not supported)")
    add("dir", type=Path)
    add("gpu", type=int)
    add("values", nargs="+", metavar="FIELD=VALUE")
    add = command(show, "print what each GPU's gpu_metrics holds, as JSON")
    add("dir", type=Path)

    args = parser.parse_args()
    try:
        args.action(args)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"rig: {error}")
