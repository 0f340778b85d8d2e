import pickle

from altrans.errors import RunStoppedError, StopReason


def test_run_stopped_error_keeps_its_message_and_reason_across_processes():
    error = pickle.loads(pickle.dumps(RunStoppedError("KL is 2.0", StopReason.KL_LIMIT)))
    assert str(error) == "KL is 2.0"
    assert error.reason is StopReason.KL_LIMIT
