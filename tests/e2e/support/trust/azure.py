"""A strict stand-in for ARM, which keeps the documented limits, conflicts and paging."""

import base64
import copy
import json
import re
import uuid
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from ..clouds import CLIENT_ID, TENANT, serving
from . import Cloud, example, reply

URL = "http://127.0.0.1:5002"
IDENTITY = example("azure")["serviceAccounts"][0]["azure"]["identity"]
READER = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"
DEFINITION = {
    "id": f"/{'/'.join(IDENTITY.split('/')[1:3])}/providers/Microsoft.Authorization/roleDefinitions/{READER}",
    "properties": {"roleName": "Storage Blob Data Reader"},
}


class Arm(Cloud):
    denied = "AuthorizationFailed"
    audience = "https://management.azure.com"

    def reset(self):
        self.credentials = {}
        self.assignments = {}
        self.not_yet = []

    def state(self):
        with self.lock:
            return copy.deepcopy([self.credentials, self.assignments])

    def error(self, status, code):
        return *reply(status, {"error": {"code": code, "message": code}}), {"Retry-After": "0"}

    def writes(self, call):
        return not call.startswith("GET")

    def page(self, things, path, query):
        start = int(query.get("$skiptoken", 0))
        value = [{"name": name, "properties": properties} for name, properties in things.items()]
        more = (
            {"nextLink": f"{URL}{path}?{urlencode(query | {'$skiptoken': start + 3})}"}
            if start + 3 < len(value)
            else {}
        )
        return reply(200, {"value": value[start : start + 3], **more})

    def answer(self, request, body):
        claims = json.loads(base64.urlsafe_b64decode(request.headers["Authorization"].split(".")[1] + "=="))
        path = urlsplit(request.path).path
        query = {key: value for key, [value] in parse_qs(urlsplit(request.path).query).items()}
        if claims["aud"] != self.audience:
            return self.error(401, "InvalidAuthenticationTokenAudience")
        if query["api-version"] != ("2022-04-01" if "Microsoft.Authorization" in path else "2024-11-30"):
            return self.error(400, "InvalidApiVersionParameter")
        properties = json.loads(body or "{}").get("properties")
        if self.not_yet and self.not_yet[0][0] in path and request.command == "PUT":
            return self.error(*self.not_yet.pop(0)[1:])
        if found := re.fullmatch(r"(.*)/providers/Microsoft.Authorization/(\w+)/?(.*)", path):
            return self.authorization(request.command, *found.groups(), path, query, properties)
        if not path.startswith(IDENTITY + "/") and path != IDENTITY:
            return self.error(404, "ResourceNotFound")
        if path == IDENTITY:
            return reply(200, {"properties": {"clientId": CLIENT_ID, "tenantId": TENANT, "principalId": "principal"}})
        return self.credential(request.command, path, query, properties)

    def credential(self, method, path, query, properties):
        name = path.removeprefix(f"{IDENTITY}/federatedIdentityCredentials").strip("/")
        if method == "GET":
            return self.page(self.credentials, path, query)
        if method == "DELETE":
            return 200 if self.credentials.pop(name, None) else 204, b""
        others = [(other["issuer"], other["subject"]) for key, other in self.credentials.items() if key != name]
        valid = re.fullmatch(r"[A-Za-z0-9][\w-]{2,119}", name) and len(properties["audiences"]) == 1
        if not valid or (properties["issuer"], properties["subject"]) in others or len(others) >= 20:
            return self.error(400, "BadRequest")
        self.credentials[name] = properties
        return reply(201, {"name": name, "properties": properties})

    def authorization(self, method, scope, kind, name, path, query, properties):
        if kind == "roleDefinitions":
            named = query.get("$filter") == "roleName eq 'Storage Blob Data Reader'"
            return reply(200, DEFINITION if name == READER else {"value": [DEFINITION] * named})
        if method == "GET":
            assert query["$filter"] == "principalId eq 'principal'"
            return self.page(self.assignments, path, query)
        if method == "DELETE":
            return 200 if self.assignments.pop(name, None) else 204, b""
        grant = [properties["principalId"], properties["roleDefinitionId"], scope]
        others = [other for key, other in self.assignments.items() if key != name]
        if any([other["principalId"], other["roleDefinitionId"], other["scope"]] == grant for other in others):
            return self.error(409, "RoleAssignmentExists")
        self.assignments[str(uuid.UUID(name))] = properties | {"scope": scope}
        return reply(201, {"name": name})


@pytest.fixture
def arm(clouds, tmp_path):
    (tmp_path / "token").write_text(clouds.call("sign", "api://AzureADTokenExchange"))
    variables = {
        "AZURE_TENANT_ID": TENANT,
        "AZURE_CLIENT_ID": CLIENT_ID,
        "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "token"),
    }
    arm = Arm(variables | {"SSL_CERT_FILE": clouds.ca_file, "AZURE_RESOURCE_MANAGER_URL": URL})
    with serving(("127.0.0.1", 5002), arm.handle):
        yield arm
