"""Record cases from the real kube-scheduler, and say which verdicts differ from the files that they replace."""

import argparse
import gzip
import json
import re
from pathlib import Path

from e2e.record.parity.recorder import FAMILIES, FLAGS, record
from e2e.support.cluster import Sandbox


def case_path(text: str) -> Path:
    if not re.fullmatch(rf"({'|'.join(FAMILIES)})-\d+\.json\.gz", Path(text).name):
        raise argparse.ArgumentTypeError(f"{text} is not FAMILY-SEED.json.gz, with a family of {', '.join(FAMILIES)}")
    return Path(text)


def renew(path: Path) -> str:
    family, seed = path.name.removesuffix(".json.gz").split("-")
    old = json.loads(gzip.decompress(path.read_bytes()))["expected"] if path.exists() else None
    with Sandbox(FLAGS.get(family, ((), []))[0]) as cluster:
        case = record(cluster, family, int(seed))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(case, separators=(",", ":")).encode(), mtime=0))
    if old is None:
        return "new"
    changed = sorted(name for name in old | case["expected"] if old.get(name) != case["expected"].get(name))
    return f"differs for {' '.join(changed)}" if changed else "same verdicts"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m e2e.record.parity", description=__doc__)
    parser.add_argument("cases", type=case_path, nargs="+", metavar="FAMILY-SEED.json.gz", help="a file to write")
    for each in parser.parse_args().cases:
        print(f"{each}: {renew(each)}", flush=True)
