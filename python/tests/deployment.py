"""A real Airflow on loopback: an API server, a scheduler with its workers, and a triggerer."""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from support import CHECKOUT, examples, until, unused_port


class Airflow:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.parts: dict[str, subprocess.Popen[bytes]] = {}
        port = unused_port()
        url = f"http://127.0.0.1:{port}"
        self.api = httpx.Client(base_url=f"{url}/api/v2", timeout=60)
        settings = {
            "API__HOST": "127.0.0.1",
            "API__PORT": str(port),
            "API__BASE_URL": url,
            "API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "CORE__LOAD_EXAMPLES": "false",
            "CORE__PARALLELISM": "4",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "SCHEDULER__USE_JOB_SCHEDULE": "false",
            "SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": "1",
            "WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
        }
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(home),
            "DO_NOT_TRACK": "1",
            "SCARF_ANALYTICS": "false",
        }

    def start(self) -> None:
        for folder in ("examples/airflow", "python/tests/dags"):
            shutil.copytree(CHECKOUT / folder, self.home / "dags", dirs_exist_ok=True)
        self._shell("airflow db migrate")
        self._spawn("api-server")
        self._shell("".join(examples("sh")) + "airflow dags reserialize")
        self._spawn("scheduler", "--skip-serve-logs")
        self._spawn("triggerer", "--skip-serve-logs")
        token = until("the API server", self._token)
        self.api.headers["Authorization"] = f"Bearer {token}"

    def stop(self) -> None:
        for part in self.parts.values():
            with suppress(ProcessLookupError):
                os.killpg(part.pid, signal.SIGKILL)
            part.wait()
        self.api.close()

    def restart_triggerer(self) -> None:
        self.parts["triggerer"].terminate()
        self.parts["triggerer"].wait(60)
        self._spawn("triggerer", "--skip-serve-logs")

    def trigger(self, dag: str) -> None:
        self._ask("POST", f"{dag}/dagRuns", {"dag_run_id": "test", "logical_date": None})

    def task(self, dag: str, part: str = "") -> Any:
        return self._ask("GET", f"{dag}/dagRuns/test/taskInstances/load{part}")

    def await_task(self, dag: str, state: str, try_number: int = 1) -> None:
        def has_arrived() -> bool:
            task = self.task(dag)
            now = (task["state"], task["try_number"])
            has_ended = task["state"] in ("success", "failed")
            assert now == (state, try_number) or not has_ended, f"{now}\n{self.log(dag)}"
            return now == (state, try_number)

        until(f"try {try_number} of {dag} to be {state}", has_arrived)

    def await_trigger(self, dag: str, starts: int = 1) -> None:
        until(f"the trigger of {dag}", lambda: self.log(dag).count("Following batch") >= starts)

    def mark_failed(self, dag: str) -> None:
        self._ask("PATCH", f"{dag}/dagRuns/test/taskInstances/load", {"new_state": "failed"})

    def clear(self, dag: str) -> None:
        # The state store is kept, so that the operator has to notice the clearing by itself.
        request = {"dag_run_id": "test", "dry_run": False, "only_failed": False}
        self._ask("POST", f"{dag}/clearTaskInstances", {**request, "keep_task_state": True})

    def log(self, dag: str) -> str:
        files = sorted((self.home / f"logs/dag_id={dag}").rglob("*.log*"))
        return "".join(file.read_text() for file in files)

    def _ask(self, method: str, path: str, body: Any = None) -> Any:
        answer = self.api.request(method, f"dags/{path}", json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def _token(self) -> str | None:
        for name, part in self.parts.items():
            assert part.poll() is None, (self.home / f"{name}.log").read_text()
        with suppress(httpx.TransportError):
            return self.api.get(self.api.base_url.join("/auth/token")).json()["access_token"]
        return None

    def _shell(self, script: str) -> None:
        subprocess.run(["bash", "-ec", script], env=self.environment, check=True)

    def _spawn(self, name: str, *options: str) -> None:
        with (self.home / f"{name}.log").open("a") as log:
            self.parts[name] = subprocess.Popen(
                ["airflow", name, *options],
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
