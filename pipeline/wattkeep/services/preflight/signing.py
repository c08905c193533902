"""Whether the keys that the file names are there, and belong together."""

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.preflight.report import Report
from wattkeep.wire.signing import Signer, key_id, read_private_key, read_public_key


def check_signing(deployment: Deployment) -> Report:
    report = Report({"key_id": None, "trusted": None, "operators": None})
    try:
        trusted = [key_id(each) for each in deployment.trusted_keys(read_public_key)]
        operators = [key_id(each) for each in deployment.operator_keys(read_public_key)]
        report.figures.update(trusted=trusted, operators=operators)
        key = deployment.signing_key(read_private_key)
    except InputError as error:
        report.error("signing", str(error))
        return report
    own = report.figures["key_id"] = None if key is None else Signer(key).key_id
    if not trusted:
        report.warn(
            "signing",
            "no key is trusted, so no agent can enforce; run `wattkeep keys new`, and name its "
            "files in signing.key_file and signing.trusted",
        )
    elif own is None:
        report.warn(
            "signing",
            "a worker with this file signs nothing, and hosts refuse its commands; give it "
            "signing.key_file or key_env",
        )
    elif own not in (*trusted, *operators):
        report.error(
            "signing",
            f"key {own} is not trusted, so all that it signs is refused; add its .pub file to "
            "signing.trusted",
        )
    return report
