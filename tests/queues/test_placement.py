import pytest

from shim.queues.placement import RejectedError, Submission, place
from shim.queues.tree import DEFAULT_CONFIG
from tests.queues.files import config, queue, rule

QUEUES = queue("dev"), queue("teams", queue("red"), parent=True)
PARENT_TAG = rule("tag", "namespace.parentQueue")
MAKE = rule("provided", create=True)


def ask(queue="", user="sue", groups=("staff",), parent=None):
    return Submission(queue, user, groups, "shop", {"yunikorn.apache.org/parentqueue": parent} if parent else {})


def filtered(**keys):
    return [rule("fixed", "dev", filter=keys), rule("fixed", "root.teams.red")]


PLACED = {
    "without rules, the queue that the pod names": ([], ask("root.teams.RED"), "root.teams.red"),
    "a bare name goes below root": ([], ask("dev"), "root.dev"),
    "dots in a bare name are spelled out": ([MAKE], ask("teams.red"), "root.teams_dot_red"),
    "a user's name is never a path": ([rule("User", create=True)], ask(user="root.dev"), "root.root_dot_dev"),
    "fixed keeps its dots": ([rule("fixed", "teams.red")], ask(), "root.teams.red"),
    "a name that starts like root is no path": ([rule("fixed", "roots", create=True)], ask(), "root.roots"),
    "a path from root skips the parent rule": ([rule("provided", parent=PARENT_TAG)], ask("root.dev"), "root.dev"),
    "namespace below its annotated parent": (
        [rule("tag", "namespace", create=True, parent=PARENT_TAG)],
        ask(parent="root.teams"),
        "root.teams.shop",
    ),
    "a parent rule may create too": (
        [rule("user", create=True, parent=rule("tag", "namespace", create=True))],
        ask(),
        "root.shop.sue",
    ),
    "an absent queue goes on to the next rule": ([rule("provided"), rule("fixed", "dev")], ask("x"), "root.dev"),
    "a parent queue goes on to the next rule": ([MAKE, rule("fixed", "dev")], ask("teams"), "root.dev"),
    "filter lists the user": (filtered(users=["bob", "sue"]), ask(), "root.dev"),
    "filter lists a group": (filtered(users=["bob"], groups=["staff"]), ask(), "root.dev"),
    "filter lists others": (filtered(users=["su"]), ask(), "root.teams.red"),
    "expressions are unanchored": (filtered(groups=["af+"]), ask(), "root.dev"),
    "expressions are Go's": (filtered(users=[r"^[[:alpha:]]\pL+\z"]), ask(), "root.dev"),
    "no name makes an expression run away": (filtered(users=["^(a+)+$"]), ask(user="a" * 99 + "!"), "root.teams.red"),
    "deny inverts": (filtered(type="deny", users=["sue"]), ask(), "root.teams.red"),
    "an empty deny passes nobody": (filtered(type="deny"), ask(), "root.teams.red"),
    "without groups, the user is the group": (filtered(groups=["sue"]), ask(groups=()), "root.dev"),
}

REJECTED = {
    "every rule gives its reason": (
        [rule("provided"), rule("user"), rule("tag", "namespace", parent=PARENT_TAG), filtered(users=["bob"])[0]],
        ask(),
        "rule 1 (provided): the pod names no queue; "
        "rule 2 (user): queue root.sue does not exist, and the rule does not create queues; "
        "rule 3 (tag namespace): parent rule (tag namespace.parentqueue): "
        "namespace shop has no annotation yunikorn.apache.org/parentqueue; "
        "rule 4 (fixed dev): its filter leaves out user sue",
    ),
    "an illegal name ends the search": ([MAKE, rule("fixed", "dev")], ask("a b"), "'a b' is not a queue name"),
    "a leaf as a parent ends the search": (
        [rule("user", create=True, parent=PARENT_TAG), rule("fixed", "dev")],
        ask(parent="dev"),
        "is a leaf queue",
    ),
    "nothing is made below a leaf": ([MAKE], ask("root.dev.x"), "below the leaf queue root.dev"),
    "the recovery queue": ([MAKE], ask("@recovery@"), "only for pods found running"),
    "an endless path": ([MAKE], ask("root" + ".a" * 40), "more than 32 levels"),
}


@pytest.mark.parametrize("case", PLACED)
def test_placed(case):
    rules, submission, path = PLACED[case]
    assert place(config(*QUEUES, rules=rules), submission) == path


@pytest.mark.parametrize("case", REJECTED)
def test_rejected(case):
    rules, submission, reason = REJECTED[case]
    with pytest.raises(RejectedError) as rejection:
        place(config(*QUEUES, rules=rules), submission)
    assert reason in str(rejection.value)


def test_without_a_configuration_each_namespace_is_a_queue():
    assert place(DEFAULT_CONFIG, ask("root.elsewhere")) == "root.shop"


ADMITS_SUE = dict.fromkeys(["*", " *", "bob,sue", "bob staff", " staff"], True)
ADMITS_SUE |= dict.fromkeys(["", " ", "staff", " sue"], False)


@pytest.mark.parametrize("key", ["submitacl", "adminacl"])
@pytest.mark.parametrize("acl", ADMITS_SUE)
def test_an_ancestors_acl_decides_for_made_queues(key, acl):
    queues = config(queue("a", parent=True, **{key: acl}), queue("default", submitacl="*"), root={}, rules=[MAKE])
    assert place(queues, ask("root.a.x")) == ("root.a.x" if ADMITS_SUE[acl] else "root.default")


def test_the_last_resort_has_an_acl_too():
    with pytest.raises(RejectedError, match=r"last resort: no submitacl or adminacl on root\.default .* user sue"):
        place(config(queue("default", submitacl="bob"), root={}), ask())


def test_queues_in_use_exist_and_keep_their_kind():
    queues = config(rules=[rule("provided"), rule("tag", "namespace", create=True)])
    in_use = {one.path: one for one in queues.resolve_lineage("root.made.leaf", {})}
    assert place(queues, ask("root.made.leaf"), in_use) == "root.made.leaf"
    assert place(queues, ask("root.made"), in_use) == "root.shop"


def test_a_draining_queue_takes_no_new_application():
    queues = config()
    with pytest.raises(RejectedError, match="draining"):
        place(queues, ask("gone"), {"root.gone": queues.resolve("root.gone", {})})
