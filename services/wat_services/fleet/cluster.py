"""Connects to a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from huggingface_hub.constants import HF_HOME
from ray._private import ray_constants, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray.exceptions import AuthenticationError

from wat_pipeline.settings import Settings
from wat_services.local_server import is_loopback
from wat_services.statuses import UnavailableError

_TOKEN = Path("~/.ray/auth_token")


@contextmanager
def ray_cluster(settings: Settings, **options: Any) -> Iterator[None]:
    """The one at `ray_address`, or else a new one that ends with this process. Options are for starting it."""
    address = settings.ray_address
    if address is None or is_loopback(address.rpartition(":")[0]):
        _keep_to_loopback()
    with ExitStack() as stack:
        if address:
            try:
                ray.init(address, logging_level=logging.ERROR)
            except AuthenticationError:
                raise UnavailableError(f"Ray at {address} needs its token. Set RAY_AUTH_TOKEN.") from None
            except (ConnectionError, ValueError):
                raise UnavailableError(f"No Ray cluster answers at {address}. Check ray_address.") from None
        else:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="wat-", ignore_cleanup_errors=True))
            with patch.dict(os.environ, head_environment(Path(home))):
                ray.init("local", include_dashboard=False, logging_level=logging.ERROR, _temp_dir=home, **options)
        stack.callback(ray.shutdown)
        yield


def head_environment(home: Path) -> dict[str, str]:
    """For a local head. It gets a home of its own, since without this file Ray probes for a cloud's metadata."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ["RAY_AUTH_MODE"] = "token"
    ensure_token_if_auth_enabled()
    return {
        "HOME": str(home),
        "HF_HOME": HF_HOME,
        "RAY_AUTH_TOKEN_PATH": os.environ.get("RAY_AUTH_TOKEN_PATH") or str(_TOKEN.expanduser()),
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def confine_replica() -> None:
    """Each Serve replica opens a port on every interface, with no setting for it. Not so on a local cluster."""
    if not ray_constants.ENABLE_RAY_CLUSTER:
        from ray._common.tls_utils import add_port_to_grpc_server
        from ray.serve._private import replica

        vars(replica)["add_port_to_grpc_server"] = lambda server, _: add_port_to_grpc_server(server, "127.0.0.1:0")


def before_sigterm_exit(finish: Callable[[], None]) -> None:
    """Only the main thread may handle a signal, and that is Ray's, whose handler would exit at once."""
    leave = vars(worker)["raise_sys_exit_with_custom_error_message"]

    def finish_and_leave(*arguments: Any, **options: Any) -> None:
        finish()
        leave(*arguments, **options)

    vars(worker)["raise_sys_exit_with_custom_error_message"] = finish_and_leave


def _keep_to_loopback() -> None:
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported.
