"""Runs programs against the real AMD SMI library on a node with made-up GPUs."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import install
import metrics
import models
import nodes
import sandbox


def setup(args: argparse.Namespace) -> None:
    if args.force or not install.READY.exists():
        install.setup(args.mirror, args.suite)
    print(install.PREFIX)


def roctx(args: argparse.Namespace) -> None:
    if not install.ROCTX.exists():
        install.setup_roctx(args.mirror, args.suite)
    print(install.ROCTX)


def node(args: argparse.Namespace) -> None:
    if args.dir.exists() and any(args.dir.iterdir()):
        sys.exit(f"rig: {args.dir} is not empty")
    model = models.MODELS.get(args.name)
    if args.partition != "SPX" and not (model and model.partitions(args.partition)):
        sys.exit(f"rig: {args.name} has no partition mode {args.partition}")
    if not model:
        if not Path(args.name).is_dir():
            sys.exit(f"rig: {args.name} is neither a folder nor one of {', '.join(models.MODELS)}")
        return nodes.wrap(args.dir, Path(args.name))
    count = model.gpus if args.gpus is None else args.gpus
    if not 0 <= count <= models.MAX_GPUS:
        sys.exit(f"rig: --gpus goes from 0 to {models.MAX_GPUS}")
    if args.metrics not in (None, *model.versions):
        sys.exit(f"rig: {args.name} has gpu_metrics {', '.join(sorted(model.versions))}")
    if args.partition != "SPX" and count > models.MAX_PARTITIONED_GPUS:
        sys.exit(f"rig: --partition takes at most {models.MAX_PARTITIONED_GPUS} GPUs")
    if args.linux not in (None, *model.releases):
        sys.exit(f"rig: {args.name} runs on Linux {', '.join(model.releases)}")
    linux = args.linux or (model.releases[0] if len(model.releases) == 1 else "")
    version = args.metrics or model.version(linux)
    state = models.State(args.name, count, version, args.partition, linux, args.hz, args.allow, args.host)
    state.reversed = args.reversed
    nodes.create(args.dir, state)


def device_list(text: str) -> list[int]:
    return [] if text == "none" else [int(device) for device in text.split(",")]


def made_up(folder: Path) -> models.State:
    state = nodes.load(folder)
    if state.model not in models.MODELS:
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
        numbers = [int(number, 0) for number in value.split(",")]
        state.pinned.setdefault(str(args.gpu), {})[name] = numbers if len(numbers) > 1 else numbers * counts[name]
    nodes.update(args.dir, state)


def show(args: argparse.Namespace) -> None:
    found = nodes.gpus_of(made_up(args.dir))
    print(json.dumps([{"address": g.address, "sysfs": f"/sys/{g.path}", "gpu_metrics": g.table()} for g in found]))


def run(args: argparse.Namespace) -> None:
    if not install.READY.exists():
        sys.exit("rig: run `rig setup` first")
    if not args.command:
        sys.exit("rig: no command given")
    sandbox.run(args.dir, args.command, confined=nodes.load(args.dir).allowed is not None)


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
    add = command(roctx, "unpack Debian's libroctx64 into $RIG_HOME and print its prefix")
    add("--suite", default="forky")
    add("--mirror", help="default: the one apt uses here")
    add = command(node, "write a node")
    add("name", help=f"{', '.join(models.MODELS)}, or the folder of a recorded card")
    add("dir", type=Path)
    add("--gpus", type=int)
    add("--metrics", metavar="VERSION", help="of the gpu_metrics table")
    add("--partition", choices=models.MODES, default="SPX", help="the compute partition mode")
    add("--linux", choices=models.RELEASES, help="the release whose files it has")
    add(
        "--hz", type=int, choices=(100, 250, 300, 1000), default=0, help="give it the driver's caches at this tick rate"
    )
    add("--host", choices=("powercap", "cray"), default="", help="give the host these energy counters")
    add("--reversed", action="store_true", help="number KFD nodes and DRM files against the PCI order")
    add("--allow", type=device_list, metavar="DEVICES", help="confine it to devices such as 2,3, or to none")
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
    add("values", nargs="+", metavar="FIELD=VALUE[,VALUE]")
    add = command(show, "print what each GPU's gpu_metrics holds, as JSON")
    add("dir", type=Path)

    args = parser.parse_args()
    try:
        args.action(args)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"rig: {error}")
