import io
import logging
import re

from altrans.console import NOTICE, configure_logging, create_console, format_count

logger = logging.getLogger("altrans.example")


def test_progress_goes_to_stdout_and_diagnostics_to_stderr(capsys):
    with configure_logging():
        logger.debug("hidden")
        logger.info("[b]step[/b] %d", 1)
        logger.log(NOTICE, "downloading")
        logger.warning("skipped a row")
        logger.error("cannot read a file")
    output = capsys.readouterr()
    assert output.out == "[b]step[/b] 1\n"
    assert output.err == "downloading\naltrans: warning: skipped a row\naltrans: error: cannot read a file\n"


def test_nested_block_redirects_progress_until_it_exits(capsys):
    file = io.StringIO()
    with configure_logging():
        with configure_logging(create_console(file)):
            logger.info("[b]inner[/b] :smile:")
        logger.info("outer")
    logger.info("unconfigured")
    assert file.getvalue() == "[b]inner[/b] :smile:\n"
    assert capsys.readouterr().out == "outer\n"


def test_timestamped_records_go_to_stderr(capsys):
    with configure_logging(timestamps=True):
        logger.info("reloaded")
    output = capsys.readouterr()
    assert output.out == ""
    assert re.fullmatch(r"\d{4}-\d\d-\d\d [\d:,]+ reloaded\n", output.err)


def test_format_count_pluralizes():
    assert [format_count(count, "edit") for count in (0, 1, 1200)] == ["0 edits", "1 edit", "1,200 edits"]
