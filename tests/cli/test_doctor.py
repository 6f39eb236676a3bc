"""`shim doctor` on a saved cluster: its output and its exit codes."""

from tests.doctor.world import REPORT, aged, name_lease, reporting

HEALTHY = [name_lease(), reporting("n1")]


def test_what_a_file_cannot_show_is_not_checked(shim):
    result = shim("doctor -o json", cluster=HEALTHY)
    passed = {each["check"] for each in result.json["checks"] if each["status"] == "ok"}
    assert (result.code, result.json["status"], passed) == (3, "unchecked", {"queues", "reports", "pods"})
    assert result.json["checks"][0].keys() == {"check", "schedulerName", "status", "summary", "details", "advice"}
    assert "not checked leader the file does not show who leads" in shim("doctor", cluster=HEALTHY).words


def test_a_failure_gives_code_1_and_long_lists_are_cut(shim):
    result = shim("doctor", cluster=[name_lease(), *(reporting(f"n{number}", None) for number in range(8))])
    assert (result.code, "and 3 more" in result.words, "n5:" in result.words) == (1, True, False)


def test_pods_have_waited_only_until_the_file_was_made(shim):
    def verdict(*pods):
        checks = shim("doctor -o json", cluster=[*HEALTHY, *pods]).json["checks"]
        return next(each["status"] for each in checks if each["check"] == "pods")

    old = aged("a", "volcano", age=10**8)
    assert (verdict(old), verdict(old, aged("later", answered=0))) == ("unchecked", "failed")


def test_the_cluster_s_text_stays_text(shim):
    hostile = "[red]\x1b[2J\u202e:smile:"
    unknown = reporting("n2", REPORT | {"topologyPolicy": "unknown", "problem": hostile})
    result = shim("doctor", cluster=[*HEALTHY, unknown, aged("a", hostile)])
    assert (result.words.count(r"[red]\x1b[2J\u202e:smile:"), "\x1b" in result.out) == (2, False)


def test_a_saved_lease_says_nothing_of_who_leads_now(shim):
    damaged = name_lease() | {"spec": {"holderIdentity": "a", "renewTime": "lately"}}
    assert shim("doctor", cluster=[damaged, reporting("n1"), aged("a", "volcano")]).code == 3


def test_no_cluster_gives_code_2(shim):
    result = shim("doctor")
    assert (result.code, result.out, "kubeconfig" in result.err) == (2, "", True)
