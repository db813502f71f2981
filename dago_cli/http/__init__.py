"""HTTP for every provider: proxies, certificates, retries and pacing."""
