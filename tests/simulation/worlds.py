"""Every world, by the name that `make simulate` takes."""

from tests.simulation import claude, langsmith, own

WORLDS = {
    "deepagents": langsmith.DeepAgents,
    "fleet": langsmith.Fleet,
    "fleet-no-extras": langsmith.FleetWithoutExtras,
    "fleet-loses-extras": langsmith.FleetLosingExtras,
    "fleet-freezes-extras": langsmith.FleetFreezingExtras,
    "serve": own.DagoServe,
    "claude": claude.Claude,
    "local": own.Local,
}
