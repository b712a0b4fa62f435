#!/usr/bin/env python3
"""Installs the Helm chart on a real kube-apiserver, and runs its config with its service account. Needs micromamba."""

import argparse
import base64
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import trustme

from servers import background, free_port, install, wait_until

CHART = Path(__file__).parent / "packaging/chart"
PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd"]


class Cluster:
    """An API server with no nodes. A pod can be made and watched all the same."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.port, self.authority = directory, free_port(), trustme.CA()
        self.programs = directory / "conda/bin"
        install(directory / "conda", *PACKAGES)
        self.authority.cert_pem.write_to_path(directory / "ca.crt")
        self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
        self.authority.issue_cert("accounts").private_key_pem.write_to_path(directory / "accounts.key")
        admin = self.authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
        user = {"client-certificate-data": admin.cert_chain_pems[0], "client-key-data": admin.private_key_pem}
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "ca.crt"}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": server}],
            "users": [
                {"name": "a", "user": {key: base64.b64encode(pem.bytes()).decode() for key, pem in user.items()}}
            ],
        }
        (directory / "kubeconfig").write_text(json.dumps(config))

    def run(self, program: str, *arguments: str, stdin: Any = None) -> subprocess.CompletedProcess[str]:
        environment = {"KUBECONFIG": str(self.directory / "kubeconfig"), "HOME": str(self.directory)}
        command, text = [str(self.programs / program), *arguments], json.dumps(stdin)
        return subprocess.run(command, env=environment, input=text, capture_output=True, text=True, check=False)

    def must(self, program: str, *arguments: str, stdin: Any = None) -> str:
        ended = self.run(program, *arguments, stdin=stdin)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    @contextmanager
    def storing(self) -> Iterator[str]:
        url, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer}"]
        with background([str(self.programs / "etcd"), *flags], cwd=self.directory, stderr=subprocess.DEVNULL):
            yield url

    @contextmanager
    def serving(self, etcd: str) -> Iterator[None]:
        flags = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={self.port}
            --tls-cert-file=server.pem --tls-private-key-file=server.pem --client-ca-file=ca.crt --authorization-mode=RBAC
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
            --service-account-issuer=https://cluster.invalid --service-cluster-ip-range=10.96.0.0/24
            --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount --watch-cache=false"""
        log = self.directory / "apiserver.log"
        command = [str(self.programs / "kube-apiserver"), *flags.split()]
        with log.open("wb") as file, background(command, cwd=self.directory, stderr=file) as server:
            wait_until(lambda: server.poll() is not None or self.run("kubectl", "get", "--raw=/readyz").returncode == 0)
            assert server.poll() is None, log.read_text()[-4000:]
            yield

    def add_pods(self, names: list[str], node: str = "n1", **metadata: Any) -> str:
        """Gives the uid of the last."""
        spec = {"nodeName": node, "containers": [{"name": "app", "image": "web:1.2"}]}
        pods = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name} | metadata, "spec": spec} for name in names
        ]
        listed = {"apiVersion": "v1", "kind": "List", "items": pods}
        return self.must("kubectl", "create", "-f-", "-o=jsonpath={.metadata.uid} ", stdin=listed).split()[-1]


def write_log(directory: Path, pod: str, uid: str, text: str) -> None:
    path = directory / f"pods/default_{pod}_{uid}/app/0.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"2026-01-31T10:00:00Z stdout F {text}\n")


def shipped(directory: Path, message: str) -> Any:
    """Waits for the record with this message, and gives its origin."""

    def found() -> list[Any]:
        lines = (directory / "out").read_text().split("\n")[:-1] if (directory / "out").exists() else []
        return [record["_log"] for record in map(json.loads, lines) if record["message"] == message]

    wait_until(found, 60)
    return found()[0]


def as_the_chart_runs_it(cluster: Cluster, program: Path) -> list[str]:
    """The command of the chart's container, with the paths of the node moved into the directory."""
    directory = cluster.directory
    values = {"outputs": [{"name": "out", "to": f"file={directory}/out"}], "pipeline": {"redact": ["password"]}}
    with_journal = json.loads(
        cluster.must("helm", "install", "other", str(CHART), "--set=journal.enabled=true", "-ojson")
    )
    assert with_journal["info"]["status"] == "deployed"
    (directory / "journal.yaml").write_text(
        cluster.must("kubectl", "get", "cm/other", r"-o=jsonpath={.data.lograil\.yaml}")
    )
    subprocess.run([program, "--check", "--config", directory / "journal.yaml"], env={"NODE_NAME": "n1"}, check=True)
    cluster.must("helm", "install", "logs", str(CHART), "--values=-", stdin=values)
    for resource, answer in [("pods", "yes"), ("secrets", "no"), ("nodes", "no")]:
        asked = cluster.run("kubectl", "auth", "can-i", "list", resource, "--as=system:serviceaccount:default:logs")
        assert asked.stdout.strip() == answer, resource
    config = cluster.must("kubectl", "get", "cm/logs", r"-o=jsonpath={.data.lograil\.yaml}")
    config = config.replace("/var/log", str(directory)).replace("/var/lib", str(directory))
    (directory / "lograil.yaml").write_text(config.replace("0.0.0.0:9090", "127.0.0.1:0"))
    (directory / "token").write_text(cluster.must("kubectl", "create", "token", "logs"))
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    mount = f"mount -t tmpfs none /run && mkdir -p {account} && ln -s {directory}/token {directory}/ca.crt {account}"
    return [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        f"{mount} && exec {program} --config {directory}/lograil.yaml",
    ]


def check(cluster: Cluster, etcd: str, program: Path) -> None:
    directory, messages = cluster.directory, cluster.directory / "messages"
    variables = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(cluster.port),
        "NODE_NAME": "n1",
    }
    with ExitStack() as api, messages.open("w") as file:
        api.enter_context(cluster.serving(etcd))
        command = as_the_chart_runs_it(cluster, program)
        cluster.add_pods(["elsewhere"], node="n2")
        # They take two pages.
        last = cluster.add_pods([f"web-{number:03}" for number in range(120)], labels={"app": "web"})
        quiet = cluster.add_pods(["quiet"], annotations={"lograil/exclude": "true"})
        write_log(directory, "quiet", quiet, "left out")
        write_log(directory, "web-119", last, "listed password=s3cret")
        with background(command, env=os.environ | variables, stderr=file):
            origin = shipped(directory, "listed password=REDACTED")
            assert (origin["labels"], origin["image"], origin["host"]) == ({"app": "web"}, "web:1.2", "n1"), origin
            assert "watching the 121 pods" in messages.read_text()

            new = cluster.add_pods(["new"], labels={"app": "new"})
            write_log(directory, "new", new, "watched")
            assert shipped(directory, "watched")["labels"] == {"app": "new"}
            cluster.must("kubectl", "delete", "pod/new", "--force")
            write_log(directory, "new", new, "deleted")
            assert shipped(directory, "deleted")["labels"] == {"app": "new"}

            # Its token dies with the account, and only the new one in the file lets it watch again.
            cluster.must("kubectl", "delete", "serviceaccount/logs")
            cluster.must("kubectl", "create", "serviceaccount", "logs")
            (directory / "token").write_text(cluster.must("kubectl", "create", "token", "logs"))
            api.close()
            write_log(directory, "unknown", "none", "while it is down")
            assert shipped(directory, "while it is down")["pod"] == "unknown"
            api.enter_context(cluster.serving(etcd))
            wait_until(lambda: messages.read_text().count("watching the") == 2, 60)
            write_log(directory, "later", cluster.add_pods(["later"], labels={"app": "later"}), "after a restart")
            assert shipped(directory, "after a restart")["labels"] == {"app": "later"}
        assert "left out" not in (directory / "out").read_text()

        flags = [
            "--no-follow",
            "--kubernetes=kubeconfig",
            "--node=n1",
            "--sql=SELECT DISTINCT _labels.app FROM logs",
            "-oraw",
        ]
        ended = subprocess.run(
            [program, f"pods/default_web-119_{last}", *flags], cwd=directory, check=False, capture_output=True
        )
        assert ended.stdout == b"web\n", ended


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil", type=Path)
    program = parser.parse_args().lograil.resolve()
    with tempfile.TemporaryDirectory() as directory:
        cluster = Cluster(Path(directory))
        with cluster.storing() as etcd:
            check(cluster, etcd, program)
    print("kubernetes: ok")


if __name__ == "__main__":
    main()
