"""The test hub's command line: `python3 -m hub serve` and `publish`."""

import argparse
import signal
from pathlib import Path

from .server import Hub
from .store import Store, read_folder


def serve(args: argparse.Namespace) -> None:
    # Blocked before any thread starts, so that only sigwait receives them.
    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    with Hub(Store(args.dir), delay_seconds=args.delay) as hub:
        if args.port_file:
            # Renamed into place, so that a script never reads half of it.
            partial = args.port_file.with_name(args.port_file.name + ".partial")
            partial.write_text(f"{hub.port}\n")
            partial.replace(args.port_file)
        print(hub.url, flush=True)
        signal.sigwait(endings)


def publish(args: argparse.Namespace) -> None:
    if not args.folder.is_dir():
        raise ValueError(f"{args.folder} is not a folder")
    commit = Store(args.dir).publish(
        args.repo,
        read_folder(args.folder),
        branch=args.branch,
        kind=args.kind,
        trusted=args.trusted,
    )
    print(commit)


def main() -> None:
    parser = argparse.ArgumentParser(prog="hub", description="A Hub on loopback.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("serve", help="serve DIR and print its URL")
    command.add_argument("dir", type=Path, metavar="DIR")
    command.add_argument("--port-file", type=Path, help="write the port here")
    command.add_argument("--delay", type=float, default=0, help="seconds per request")
    command.set_defaults(run=serve)

    command = commands.add_parser("publish", help="commit FOLDER; print the commit")
    command.add_argument("dir", type=Path, metavar="DIR")
    command.add_argument("repo", metavar="ORG/NAME")
    command.add_argument("folder", type=Path, metavar="FOLDER")
    command.add_argument("--branch", default="v1")
    command.add_argument("--kind", choices=("kernel", "model"), default="kernel")
    command.add_argument(
        "--trusted", action="store_true", default=None, help="trust the publisher"
    )
    command.set_defaults(run=publish)

    args = parser.parse_args()
    try:
        args.run(args)
    except (OSError, ValueError) as error:
        parser.exit(1, f"hub: {error}\n")


if __name__ == "__main__":
    main()
