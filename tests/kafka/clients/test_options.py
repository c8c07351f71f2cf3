import pytest

from streamgen.core.errors import ConfigError
from tests.kafka.simulation import KAFKA, Simulation


@pytest.mark.parametrize(
    "options",
    [
        {"ssl_check_hostname": False},
        {"ssl.endpoint.identification.algorithm": "none"},
        {"enable.ssl.certificate.verification": "false"},
        {"security.protocol": "SASL_PLAINTEXT"},
        {"request.required.acks": 1},
    ],
    ids=str,
)
def test_no_option_switches_a_guarantee_off(options):
    with pytest.raises(ConfigError, match=next(iter(options)).replace(".", "_")):
        Simulation(kafka=KAFKA | {"tls": True, "options": options})
