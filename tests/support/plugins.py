"""A third party's provider, and installing one where only one test's commands find it."""

import subprocess
import sys
import zipfile

PLUGIN = """
from pathlib import Path

from commission.workspace import envwriter
from commission.workspace.contract import Provider, Result, hookimpl

def bucket(job):
    return Path(job.environ["OUT"], "bucket-" + job.workspace.slug)

def prepare(job):
    bucket(job).mkdir()
    envwriter.write(job, ".env", {"BUCKET_KEY": "made-by-the-plugin", "BUCKET_PORT": str(job.workspace.ports["web"])})
    if job.options("bucket").get("fail"):
        raise RuntimeError("cannot use made-by-the-plugin")
    return Result(detail="made a bucket")

@hookimpl
def commission_providers():
    undo = lambda job: bucket(job).rmdir()
    return [Provider(name="bucket", prepare=prepare, undo=undo, provides=["bucket"], requires=["ports", "env-files"])]
"""


def install(shop, source):
    """Build a wheel of the plugin, and install it where only this test's commands look."""
    wheel, site = shop.out / "bucket-1.0-py3-none-any.whl", shop.out / "site"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("bucket.py", source)
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: bucket\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[commission]\nbucket = bucket\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"bucket-1.0.dist-info/{name}", text)
    options = ["--quiet", "--offline", "--no-cache", "--python", sys.executable, "--target", site]
    subprocess.run(["uv", "pip", "install", *options, wheel], env=shop.machine.env, check=True)
    shop.machine.env["PYTHONPATH"] = str(site)
