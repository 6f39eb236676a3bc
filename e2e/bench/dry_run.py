"""`shim dry-run` of one large Deployment on 5,000 nodes, and the start-up time: python -m e2e.bench.dry_run"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from e2e.bench import workloads
from shim.sandbox.objects import manifest, pod


def seconds(*arguments):
    def once():
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "shim", *arguments], check=True, capture_output=True)
        return time.monotonic() - began

    return median(once() for _ in range(3))


def dry_run(folder, nodes, replicas):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": pod("web", *workloads.SMALL)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    cluster, deployment = folder / "cluster.json", folder / "web.json"
    cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": workloads.fleet(nodes)}))
    deployment.write_text(json.dumps(manifest("apps/v1", "Deployment", "web", spec=spec)))
    return seconds("dry-run", "--cluster", cluster, "-f", deployment)


if __name__ == "__main__":
    print(f"{'--help':36}{seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as temporary:
        for nodes, replicas in ((10, 10), (5000, 15_000), (5000, 150_000)):
            title = f"{replicas:,} replicas on {nodes:,} nodes"
            print(f"{title:36}{dry_run(Path(temporary), nodes, replicas):.2f} s", flush=True)
