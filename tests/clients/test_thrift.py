"""Storm's own service definition, as streamparse ships it, through thriftpy2."""

import json

import pytest
from streamparse.thrift import storm_thrift
from thriftpy2.protocol.binary import TBinaryProtocol
from thriftpy2.thrift import TApplicationException, TClient
from thriftpy2.transport import TSocket
from thriftpy2.transport.framed import TFramedTransport


@pytest.fixture(params=[True, False], ids=["strict", "old"])
def protocol(server, request):
    transport = TFramedTransport(TSocket("127.0.0.1", server.thrift, socket_timeout=60_000))
    transport.open()
    yield TBinaryProtocol(transport, strict_write=request.param)
    transport.close()


@pytest.fixture
def client(protocol):
    return TClient(storm_thrift.DistributedRPC, protocol)


def test_one_connection_answers_many_calls(client):
    for count in range(50):
        assert client.execute("words", "cat " * count) == f"[[{2 * count}]]"
    assert json.loads(client.execute("counts", "żółw")) == [["żółw", 1]]


@pytest.mark.parametrize(("function", "saying"), [("wrods", "words"), ("top", "Request failed")])
def test_a_failure_is_storms_exception_and_the_connection_lives(client, function, saying):
    with pytest.raises(storm_thrift.DRPCExecutionException) as caught:
        client.execute(function, "many")
    assert saying in caught.value.msg
    assert client.execute("words", "dog") == "[[1]]"


def test_an_oversized_frame_is_an_exception(client):
    with pytest.raises(storm_thrift.DRPCExecutionException) as caught:
        client.execute("words", "a" * 2_000_000)
    assert "over the limit" in caught.value.msg


def test_another_service_is_an_unknown_method(protocol):
    with pytest.raises(TApplicationException) as caught:
        TClient(storm_thrift.DistributedRPCInvocations, protocol).fetchRequest("words")
    assert caught.value.type == TApplicationException.UNKNOWN_METHOD
