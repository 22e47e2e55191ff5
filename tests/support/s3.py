"""moto's S3 server, on loopback."""

import subprocess
from contextlib import contextmanager

import pytest
import s3fs

from tests.support.processes import BIN, free_port, wait_until


@contextmanager
def s3_server(folder):
    """Yields a file system. Meanwhile the environment points every S3 client at the server."""
    port, log = free_port(), folder / "log"
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch, log.open("w") as file:
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # Each keeps the endpoint that it first saw.
        server = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            wait_until(lambda: "Running on" in log.read_text())
            yield s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        finally:
            server.kill()
            server.wait()
            s3fs.S3FileSystem.clear_instance_cache()
