"""A PyIceberg table as the place of its metadata file, and the settings of its store."""

from collections.abc import Mapping
from typing import Any, Protocol, cast, runtime_checkable

# By URL scheme, each setting of PyIceberg with ours. Of two for the same, the later one counts.
_S3 = {
    "client.region": "region",
    "client.access-key-id": "access_key_id",
    "client.secret-access-key": "secret_access_key",
    "client.session-token": "session_token",
    "s3.region": "region",
    "s3.access-key-id": "access_key_id",
    "s3.secret-access-key": "secret_access_key",
    "s3.session-token": "session_token",
    "s3.endpoint": "endpoint",
    "s3.proxy-uri": "proxy_url",
    "s3.anonymous": "skip_signature",
    "s3.force-virtual-addressing": "virtual_hosted_style_request",
}
_AZURE = {
    "adls.account-name": "azure_storage_account_name",
    "adls.account-key": "azure_storage_account_key",
    "adls.sas-token": "azure_storage_sas_token",
    "adls.tenant-id": "azure_storage_tenant_id",
    "adls.client-id": "azure_storage_client_id",
    "adls.client-secret": "azure_storage_client_secret",
    "adls.token": "azure_storage_token",
    "adls.anon": "azure_skip_signature",
}
_GOOGLE = {"gcs.oauth2.token": "google_bearer_token", "gcs.service.host": "google_base_url"}
_SETTINGS = {"s3": _S3, "s3a": _S3, "abfs": _AZURE, "abfss": _AZURE, "gs": _GOOGLE}
# Ways to get keys that colfmt lacks. Going on without them would use another identity.
_UNSUPPORTED = {
    "s3": (
        "s3.role-arn",
        "client.role-arn",
        "s3.profile-name",
        "client.profile-name",
        "s3.signer",
    ),
    "abfs": ("adls.connection-string", "adls.credential"),
}


@runtime_checkable
class IcebergTable(Protocol):
    """A table that a PyIceberg catalog has loaded."""

    metadata_location: str
    metadata: Any
    io: Any


def reloaded(table: Any) -> IcebergTable | None:
    """What its catalog has now, unless it was opened without one."""
    try:
        return cast(IcebergTable, table.catalog.load_table(table.name()))
    except NotImplementedError:
        return None


def with_settings_of(source: object, given: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The `given` storage options if there are any, and otherwise those of a PyIceberg table."""
    if given is not None or not isinstance(source, IcebergTable):
        return given
    scheme, _, rest = source.metadata_location.partition("://")
    properties = _trusted_properties(source)
    for name in _UNSUPPORTED.get({"s3a": "s3", "abfss": "abfs"}.get(scheme, scheme), ()):
        if properties.get(name):
            raise NotImplementedError(
                f"colfmt cannot use the catalog's setting {name}; pass keys in storage_options"
            )
    # A REST catalog gives each Azure account a token of its own.
    host = rest.partition("/")[0].partition("@")[2]
    if token := properties.get(f"adls.sas-token.{host}"):
        properties["adls.sas-token"] = token
    names = _SETTINGS.get(scheme, {}).items()
    settings = {ours: properties[theirs] for theirs, ours in names if properties.get(theirs)}
    # PyIceberg adds the bucket to such an endpoint, where our store expects it to be there.
    if "endpoint" in settings:
        settings.pop("virtual_hosted_style_request", None)
    return settings


def _trusted_properties(table: IcebergTable) -> dict[str, Any]:
    """Those of the catalog. PyIceberg lets the table's own override them, and whoever can write to
    the table could then have the reader's keys sent to any endpoint."""
    own = table.metadata.properties.items()
    properties = {name: it for name, it in table.io.properties.items() if (name, it) not in own}
    catalog = getattr(getattr(table, "catalog", None), "properties", {})
    return {**catalog, **getattr(table, "config", {}), **properties}
