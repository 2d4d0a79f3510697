import pytest

from podgraft.diagnose.endless_commands import endless_command


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("sleep infinity", "sleep infinity"),
        ("mkdir /x && exec tail -f /dev/null", "tail -f /dev/null"),
        ("trap 'exit 0' TERM; sleep infinity & wait $!", "sleep infinity"),
        ("trap exit TERM\nwhile true; do ship; sleep 1; done", "while true"),
        ("sleep 30", ""),
        ("sleep infinity &", ""),
        ("timeout 5 sh -c 'x'; sleep infinity", ""),
        ("until nc -z db 5432; do sleep 1; done", ""),
        ("while true; do ping db && break; done", ""),
        ("set -e; while true; do check; done", ""),
        ("(while :; do beat; done) & migrate", ""),
    ],
)
def test_only_a_script_with_no_way_out_is_endless(script, words):
    assert endless_command({"command": ["sh", "-c"], "args": [script]}) == words
