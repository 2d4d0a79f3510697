"""The Identity service, which tells a caller the plugin's name and services.

It is called before every archived segment, so it does no I/O.
"""

from collections.abc import Iterable

from podgraft import __version__
from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.protocol import identity_pb2 as pb

Service = pb.PluginCapability.Service


class IdentityService:
    """Advertises `services`. Name only those that are served: a caller drops the connection if one fails."""

    def __init__(self, services: Iterable[Service.Type]) -> None:
        self._capabilities = [pb.PluginCapability(service=Service(type=service)) for service in services]

    def GetPluginMetadata(self, request: object, context: object) -> pb.GetPluginMetadataResponse:
        return pb.GetPluginMetadataResponse(
            name=PLUGIN_NAME,
            version=__version__,
            display_name="podgraft",
            description="Grafts database pods, archives WAL, and takes and restores base backups.",
            license="Apache-2.0",
            license_url="https://www.apache.org/licenses/LICENSE-2.0",
            maturity="alpha",
        )

    def GetPluginCapabilities(self, request: object, context: object) -> pb.GetPluginCapabilitiesResponse:
        return pb.GetPluginCapabilitiesResponse(capabilities=self._capabilities)

    def Probe(self, request: object, context: object) -> pb.ProbeResponse:
        return pb.ProbeResponse(ready=True)
