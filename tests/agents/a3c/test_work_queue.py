from altrans.agents.a3c.work_queue import WorkItem, WorkQueue
from altrans.data.records import Record


def test_lost_batch_is_retried_by_record_before_any_new_batch():
    records = [Record("One."), Record("Two."), Record("Three.")]
    queue = WorkQueue(iter([WorkItem(records[:2], {}, 0, 0.5), WorkItem(records[2:], {}, 1, 1.0)]))
    queue.requeue_item(queue.take_item(), "died")
    assert [item.records for item in iter(queue.take_item, None)] == [[record] for record in records]
    assert not queue.quarantined
