from shim.model.selectors import share_labels


def test_labels_that_repeat_a_value_do_not_collide():
    jobs = [share_labels({"job-name": f"job-{n}", "batch.kubernetes.io/job-name": f"job-{n}"}) for n in range(100)]
    assert len({hash(labels) for labels in jobs}) == 100
