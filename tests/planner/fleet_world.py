"""A random world on nodes of two models, which are relabelled and replaced under their pods."""

import yaml

from shim.model.membership import TASK_GROUPS
from shim.sandbox.objects import node
from tests.planner.world import World, random_queues

MODELS = "xy"


class FleetWorld(World):
    """n0 and n1 keep their models, and every limit holds the largest job, so that every job can end."""

    def __init__(self, seed):
        super().__init__(seed)
        for name, model in zip(("n0", "n1"), MODELS, strict=True):
            self.patch(name, "Node", metadata={"labels": {"model": model}})
        self.add(node("spare", 4, labels={"model": self.rng.choice(MODELS)}))
        self.configure(self.queue_file())

    def queue_file(self):
        rng, document = self.rng, yaml.safe_load(random_queues(self.rng))
        a, b, c = document["partitions"][0]["queues"][0]["queues"]
        for leaf in (*a["queues"], *b["queues"], c):
            resources = leaf.setdefault("resources", {})
            left = resources.get("guaranteed", {}).get("vcore", 0)
            for key in (f"vcore@model={model}" for model in MODELS):
                if left and rng.random() < 0.6:
                    resources["guaranteed"][key] = size = rng.randint(0, left)
                    left -= size
                if rng.random() < 0.4:
                    resources.setdefault("max", {})[key] = rng.choice((4, 5))
        if rng.random() < 0.4:
            c["properties"]["nodes.selector"] = f"model={rng.choice(MODELS)}"
        return yaml.safe_dump(document)

    def submit(self):
        super().submit()
        for manifest in self.jobs[-1].pods:
            notes = manifest["metadata"]["annotations"]
            if self.rng.random() < 0.4 and TASK_GROUPS not in notes and "root.c" not in notes.values():
                manifest["spec"]["nodeSelector"] = {"model": self.rng.choice(MODELS)}

    def upset(self):
        match self.rng.choice(("relabel", "replace", "other")):
            case "relabel":
                self.patch("spare", "Node", metadata={"labels": {"model": self.rng.choice((*MODELS, None))}})
            case "replace":
                self.delete("spare", kind="Node")
                self.run()
                self.check()
                self.add(node("spare", 4, labels={"model": self.rng.choice(MODELS)}))
            case "other":
                super().upset()
        self.check()
