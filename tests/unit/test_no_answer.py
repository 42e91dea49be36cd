import socket

from support import fail


def test_a_refused_connection_is_told_without_the_librarys_words():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"https://127.0.0.1:{closed.getsockname()[1]}"
        message = fail("node_maintenance_info", host=host, api_key="hunter2")["msg"]
    assert message.startswith(f"Cannot reach the cluster at {host}: Connection refused. Check")
