"""The resources and rules of a strict Redfish service, laid out like an HGX baseboard's."""

import base64
import secrets
import time
import uuid
from dataclasses import dataclass, field

ROOT = "/redfish/v1"
SESSIONS = f"{ROOT}/SessionService/Sessions"
SYSTEMS = f"{ROOT}/Systems"
PROCESSORS = f"{SYSTEMS}/HGX_Baseboard_0/Processors"
MONITOR = f"{ROOT}/TaskService/TaskMonitors/1"


@dataclass
class Gpu:
    min_w: int
    max_w: int
    limit_w: float
    wanted_w: float
    uuid: str = field(default_factory=lambda: str(uuid.uuid4()))
    state: str = "Enabled"
    throttle_reasons: tuple = ()
    revision: int = 0
    host_limit_w: float | None = None
    """A limit that the host holds, on a BMC that tells it from the one written."""

    @property
    def enforced_w(self):
        return min(self.limit_w, self.host_limit_w or self.limit_w)

    @property
    def power_w(self):
        return min(self.enforced_w, self.wanted_w)


@dataclass(frozen=True)
class Write:
    gpu: int
    watts: int
    monotonic_s: float = field(default_factory=time.monotonic)
    wall_s: float = field(default_factory=time.time)


def link(path):
    return {"@odata.id": path}


def message(name, severity="Critical"):
    return {"MessageId": f"Base.1.18.{name}", "Message": f"{name}.", "MessageSeverity": severity}


def error(status, name, headers=None):
    return status, headers or {}, {"error": {"@Message.ExtendedInfo": [message(name)]}}


class Service:
    """A reply is (status, headers, body). Tests may change any attribute at any time."""

    def __init__(self, gpus, min_w, max_w):
        self.user, self.password = "operator", "open-sesame"
        self.gpus = [Gpu(min_w, max_w, max_w, max_w) for _ in range(gpus)]
        self.gpu_names = [f"GPU_SXM_{i + 1}" for i in range(gpus)]
        self.writes = []
        """Every limit that was accepted, ignored ones too. Refused ones are only in `requests`."""
        self.violations = []
        self.sessions = {}
        """The open ones, by path. Clear it to make them expire."""
        self.session_limit = 4
        self.failed_logins = 0
        self.knows_context = True
        self.page_size = 3
        self.ignore_writes = False
        self.stale_etags = 0
        """So many writes find that the resource has changed since it was read."""
        self.weak_etags = False
        self.accepts_any_etag = False
        """Whether `If-Match: *` will do."""
        self.etag_in = "header"
        """Or "body". With None there are no ETags, and writes need none."""
        self.withheld_etags = 0
        """So many reads of a GPU's metrics come with no ETag, which leads to a 428."""
        self.task_polls = 0
        """If set, a write is a task that ends at this poll of its monitor."""
        self.overrides = {}
        """By (method, path): a reply, or a list of replies to use up, in place of the true one."""
        self._task = None

    def answer(self, method, path, headers, body):
        if method != "GET" and "Power" in path.split("/"):
            self.violations.append(f"{method} {path}")
        if override := self.overrides.get((method, path)):
            return override.pop(0) if isinstance(override, list) else override
        path, _, skip = path.rstrip("/").partition("?$skip=")
        if (method, path) == ("GET", ROOT):
            return 200, {}, {"Systems": link(SYSTEMS), "Links": {"Sessions": link(SESSIONS)}}
        if method in ("POST", "PATCH") and not isinstance(body, dict):
            return error(400, "MalformedJSON")
        if (method, path) == ("POST", SESSIONS):
            return self._log_in(body)
        if not self._is_authorised(headers):
            return error(401, "NoValidSession")
        if method == "DELETE" and self.sessions.pop(path, None):
            return 204, {}, None
        if (method, path) == ("GET", MONITOR) and self._task:
            return self._poll()
        for index, name in enumerate(self.gpu_names):
            if path == f"{PROCESSORS}/{name}/EnvironmentMetrics" and method == "GET":
                return self._metrics(self.gpus[index], path)
            if path == f"{PROCESSORS}/{name}/EnvironmentMetrics" and method == "PATCH":
                return self._patch(index, headers.get("If-Match"), body)
        if (resource := self._resources(int(skip or 0)).get(path)) is None:
            return error(404, "ResourceNotFound")
        return (200, {}, link(path) | resource) if method == "GET" else error(405, "NotAllowed")

    def _is_authorised(self, headers):
        if basic := headers.get("Authorization"):
            pair = base64.b64decode(basic.removeprefix("Basic ")).decode()
            return self._knows(*pair.split(":", 1))
        return headers.get("X-Auth-Token") in [s["token"] for s in list(self.sessions.values())]

    def _knows(self, user, password):
        known = (user, password) == (self.user, self.password)
        self.failed_logins += not known
        return known

    def _log_in(self, body):
        if "Context" in body and not self.knows_context:
            return error(400, "PropertyUnknown")
        if not self._knows(body.get("UserName"), body.get("Password")):
            return error(401, "ResourceAtUriUnauthorized")
        if len(self.sessions) >= self.session_limit:
            return error(503, "SessionLimitExceeded")
        path, token = f"{SESSIONS}/{secrets.token_hex(4)}", secrets.token_hex(16)
        self.sessions[path] = {"token": token, "Context": body.get("Context")}
        return 201, {"X-Auth-Token": token, "Location": path}, link(path)

    def _resources(self, skip):
        def collection(path, members):
            page = {"Members": [link(m) for m in sorted(members)[skip : skip + self.page_size]]}
            if skip + self.page_size < len(members):
                page["Members@odata.nextLink"] = f"{path}?$skip={skip + self.page_size}"
            return {path: page}

        host, board = f"{SYSTEMS}/System_0", f"{SYSTEMS}/HGX_Baseboard_0"
        processors = [f"{PROCESSORS}/{name}" for name in [*self.gpu_names, "FPGA_0"]]
        resources = {
            **collection(SESSIONS, list(self.sessions)),
            **collection(SYSTEMS, [host, board]),
            **collection(PROCESSORS, processors),
            host: {},
            board: {"Processors": link(PROCESSORS)},
            processors[-1]: {"ProcessorType": "FPGA"},
        }
        for path, session in list(self.sessions.items()):
            resources[path] = {"UserName": self.user, "Context": session["Context"]}
        for path, gpu in zip(processors[:-1], self.gpus, strict=False):
            resources[path] = {
                "ProcessorType": "GPU",
                "UUID": gpu.uuid,
                "Status": {"State": gpu.state},
                "EnvironmentMetrics": link(f"{path}/EnvironmentMetrics"),
                "Metrics": link(f"{path}/ProcessorMetrics"),
            }
            reasons = [*gpu.throttle_reasons, *["SWPowerCap"] * (gpu.wanted_w > gpu.limit_w)]
            oem = {"Nvidia": {"ThrottleReasons": reasons or ["NA"]}}
            resources[f"{path}/ProcessorMetrics"] = {"Oem": oem}
        return resources

    def _etag(self, gpu):
        return "W/" * self.weak_etags + f'"{gpu.revision}-{gpu.limit_w}"'

    def _metrics(self, gpu, path):
        if gpu.state != "Enabled":
            return error(500, "InternalError")
        body = link(path) | {
            "PowerWatts": {"Reading": gpu.power_w},
            "TemperatureCelsius": {"Reading": 55.5},
            "PowerLimitWatts": {
                "AllowableMin": gpu.min_w,
                "AllowableMax": gpu.max_w,
                "ControlMode": "Automatic",
                "Reading": gpu.power_w,
                "SetPoint": gpu.enforced_w,
            },
        }
        if gpu.host_limit_w:
            body["Oem"] = {"Nvidia": {"RequestedOneshotPowerLimitWatts": gpu.limit_w}}
        if self.withheld_etags:
            self.withheld_etags -= 1
        elif self.etag_in == "header":
            return 200, {"ETag": self._etag(gpu)}, body
        elif self.etag_in == "body":
            body["@odata.etag"] = self._etag(gpu)
        return 200, {}, body

    def _patch(self, index, if_match, body):
        gpu = self.gpus[index]
        if self.etag_in and if_match is None:
            return error(428, "PreconditionRequired")
        if self.stale_etags:
            self.stale_etags -= 1
            gpu.revision += 1
        if self.etag_in and if_match not in [self._etag(gpu), *["*"] * self.accepts_any_etag]:
            return error(412, "PreconditionFailed")
        match body:
            case {"PowerLimitWatts": {"SetPoint": int(watts), **more}, **other} if not more | other:
                if not gpu.min_w <= watts <= gpu.max_w:
                    return error(400, "PropertyValueOutOfRange")
            case _:
                return error(400, "PropertyNotWritable")
        self._task = [self.task_polls + 1, index, watts]
        return self._poll()

    def _poll(self):
        self._task[0] -= 1
        polls_left, index, watts = self._task
        if polls_left:
            return 202, {"Location": MONITOR, "Retry-After": "0"}, {"TaskState": "Running"}
        self._task = None
        if not self.ignore_writes:
            self.gpus[index].limit_w = watts
        self.writes.append(Write(index, watts))
        return 204, {}, None
