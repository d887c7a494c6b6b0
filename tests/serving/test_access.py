import stat

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

import media
from programs import refusal
from wat_pipeline import InputError
from wat_pipeline.settings import load_settings
from wat_protos.v1 import wat_pb2 as pb
from wat_protos.v1 import wat_pb2_grpc
from wat_services.client import AccessError, AuthenticationError, Client, UnavailableError
from wat_services.client.connection import Connection
from wat_services.sandbox.programs import free_port

METHODS = [method for service in pb.DESCRIPTOR.services_by_name.values() for method in service.methods]
ALLOWED = {
    "ask": {"Ask", "Search", "GetFrame", "ExportFrames", "GetStream", "ListStreams"},
    "publish": {"AddFrames"},
}


def status_of(server, method, secret, request=b""):
    with grpc.insecure_channel(server.address.removeprefix("http://")) as channel:
        call = channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
        responses = call(request, metadata=[("authorization", f"Bearer {secret}")] if secret else [])
        try:
            list(responses)
        except grpc.RpcError as error:
            return error.code()
        return grpc.StatusCode.OK


def refused(server, secret, code, request_for=lambda method: b""):
    return {method.name for method in METHODS if status_of(server, method, secret, request_for(method)) == code}


@pytest.mark.parametrize("secret", [None, "wat_made-up"])
def test_every_call_needs_a_token(server, secret):
    assert refused(server, secret, grpc.StatusCode.UNAUTHENTICATED) == {method.name for method in METHODS}


@pytest.mark.parametrize("role", ALLOWED)
def test_a_role_opens_only_its_own_calls(server, admin, name, role):
    denied = refused(server, admin.create_token(name, role), grpc.StatusCode.PERMISSION_DENIED)
    assert {method.name for method in METHODS} - denied == ALLOWED[role]


def test_no_call_reaches_a_stream_outside_the_tokens_set(server, admin, name):
    def about_another_stream(method):
        fields = method.input_type.fields_by_name
        values = {"stream": "other", "settings": {"name": "other"}, "phrase": "a van"}
        values["streams"] = ["other"] if method.name == "Search" else [{"name": "other"}]
        return getattr(pb, method.input_type.name)(
            **{k: v for k, v in values.items() if k in fields}
        ).SerializeToString()

    secret = admin.create_token(name, "admin", [name])
    denied = refused(server, secret, grpc.StatusCode.PERMISSION_DENIED, about_another_stream)
    assert {method.name for method in METHODS} - denied == {"ListStreams"}


def test_lists_and_searches_show_only_the_tokens_streams(server, admin, name):
    for stream in (name, f"{name} too"):
        admin.add_frames(stream, media.live([0]))
    with Client(server.address, admin.create_token(name, "ask", [name])) as client:
        assert [stream.settings.name for stream in client.list_streams().streams] == [name]
        assert [hit.frame.stream for hit in client.search("a van")] == [name]
        with pytest.raises(AccessError):
            client.get_frame(f"{name} too")
        admin.revoke_token(name)
        with pytest.raises(AuthenticationError):
            client.get_frame(name)
    with pytest.raises(InputError, match="empty"):
        admin.create_token(name, "ask", [])


def test_a_malformed_request_is_an_invalid_argument(server, admin, name):
    secret = admin.create_token(name, "admin")
    assert refused(server, secret, grpc.StatusCode.INVALID_ARGUMENT, lambda _: b"\xff") == {m.name for m in METHODS}


def test_tokens_are_stored_hashed_and_privately(server, admin, name):
    secret, data_dir = admin.create_token(name, "publish", ["a", "b"]), server.log.parent
    assert pb.Token(name=name, role=pb.ROLE_PUBLISH, streams=["a", "b"]) in admin.list_tokens()
    files = [path for path in data_dir.rglob("*") if path.is_file() and path.suffix != ".segment"]
    assert not any(secret.encode() in path.read_bytes() for path in files)
    private = [data_dir / "server/token", *data_dir.glob("documents/*/*.json")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}


def test_the_owners_token_goes_to_no_other_server(server):
    def metadata(address):
        return Connection.to(load_settings(server=address, data_dir=server.log.parent)).metadata

    assert metadata(None) == metadata(server.address) != ()
    assert metadata(f"127.0.0.1:{free_port()}") == ()


def test_a_lost_owners_token_is_replaced_at_the_next_start(start_server, tmp_path):
    with start_server(data_dir=tmp_path):
        lost = (tmp_path / "server/token").read_text()
        (tmp_path / "server/token").unlink()
    with start_server(data_dir=tmp_path) as server:
        assert [token.name for token in server.client.list_tokens()] == ["local"]
        with pytest.raises(AuthenticationError):
            Client(server.address, lost).list_tokens()


def test_health_needs_no_token_and_the_generated_stubs_work(server):
    secret = (server.log.parent / "server/token").read_text()
    with grpc.insecure_channel(server.address.removeprefix("http://")) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service="wat.v1.FrameService"))
        stub = wat_pb2_grpc.TokenServiceStub(channel)
        tokens = stub.ListTokens(pb.ListTokensRequest(), metadata=[("authorization", f"Bearer {secret}")]).tokens
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert "local" in [token.name for token in tokens]


def test_beyond_loopback_needs_tls(tmp_path):
    assert "Set tls_cert and tls_key" in refusal("serve", "--listen", "0.0.0.0:0", "--data-dir", tmp_path)
    assert "not a PEM" in refusal("serve", "--tls-cert", __file__, "--tls-key", __file__, "--data-dir", tmp_path)


def test_tls(start_server, tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    files = {"tls_cert": tmp_path / "cert.pem", "tls_key": tmp_path / "key.pem", "tls_ca": tmp_path / "ca.pem"}
    with start_server(**files) as server:
        secret = server.client.create_token("reader", "ask")
        assert not Client(server.address, secret, tls_ca=files["tls_ca"]).list_streams().streams
        for address in (server.address, server.address.replace("https", "http")):
            with pytest.raises(UnavailableError):
                Client(address, secret).list_streams()


def test_a_second_server_on_the_folder_is_refused(server):
    assert "already running" in refusal("serve", "--listen", "127.0.0.1:0", "--data-dir", server.log.parent)
