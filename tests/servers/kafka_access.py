"""Ways into the test broker's secured listeners, and ACLs for its users."""

import asyncio

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

from wattkeep.schema.deployment.file import KafkaConfig

VARIABLE = "WATTKEEP_TEST_KAFKA_PASSWORD"
_RESOURCES = {"topic": 2, "group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8, "DescribeConfigs": 10}
_PREFIXED, _ALLOW = 4, 3


def login(username="wattkeep", mechanism="SCRAM-SHA-512"):
    return {"mechanism": mechanism, "username": username, "password_env": VARIABLE}


def secured(server, kafka, listener="SASL_SSL", **changes):
    """The same topics as `kafka`, by default through SASL over TLS."""
    keys = {
        "bootstrap": server.addresses[listener],
        "tls": {"ca_file": str(server.folder / "ca.pem")},
        "sasl": login(),
    }
    return KafkaConfig.model_validate(kafka.model_dump() | keys | changes)


def allow(server, user, resource, prefix, *operations):
    """On every topic or group whose name begins with `prefix`."""

    async def create():
        admin = AIOKafkaAdminClient(bootstrap_servers=server.address)
        await admin.start()
        try:
            for name in operations:
                rule = _RESOURCES[resource], prefix, _PREFIXED, f"User:{user}", "*"
                request = CreateAclsRequest(*rule, _OPERATIONS[name], _ALLOW)
                reply = await admin._send_request(request)
                assert [code for code, _ in reply.creation_responses] == [0]
        finally:
            await admin.close()

    asyncio.run(create())
