import pytest


@pytest.fixture
def doctor(dago, monkeypatch):
    """Run it, and get the findings by check. Holds every run to doctor's general promises."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    # A busy machine must not pass for a server that does not answer.
    monkeypatch.setattr("dago_cli.doctor.finding.CHECK_SECONDS", 100)
    monkeypatch.setattr("dago_cli.doctor.online.CONNECT_SECONDS", 100)

    def run(*args):
        result = dago("doctor", "--json", *args)
        findings = result.json["findings"]
        assert result.exit_code == any(finding["status"] == "fail" for finding in findings)
        assert all(finding["fix"] for finding in findings if finding["status"] != "ok")
        assert "hunter2" not in result.output
        return Report(findings)

    return run


class Report(list):
    def having(self, status):
        return [finding["check"] for finding in self if finding["status"] == status]

    def text(self, check):
        return "\n".join(f"{f['message']} {f['fix']}" for f in self if f["check"] == check)
