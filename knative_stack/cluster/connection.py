"""Connect to a context's API server as kubectl does, with the same credentials, TLS settings and proxy.

The official client loads the credentials, and urllib3 makes the connection. This module configures both.
"""

import base64
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import Url, parse_url

from knative_stack.cluster.kubeconfig import Context, read_context
from knative_stack.cluster.proxies import environment_proxy
from knative_stack.errors import StackError
from knative_stack.kube.objects import Obj

CONNECTIONS = 8

# If the user has any of these static credentials, kubectl does not run the `exec` plugin.
_WRITTEN_LOGINS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


@dataclass(frozen=True, repr=False)
class Connection:
    server: str
    # The proxy's address without its password, for messages. It is empty if there is no proxy.
    proxy: str
    pool: urllib3.PoolManager
    # What identifies the user in each request.
    headers: urllib3.HTTPHeaderDict
    # When the `exec` plugin's credentials expire, or None if it did not say.
    expires: datetime | None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


def connect(name: str, kubeconfig: str) -> Connection:
    """Read the kubeconfig and log in. Nothing is sent to the cluster yet."""
    context = read_context(name, kubeconfig)
    try:
        server = _url(context.cluster["server"])
        # Like kubectl, send no credentials without TLS.
        user, expires = _credentials(context) if server.scheme == "https" else ({}, None)
        loaded = _load(context.cluster | {"server": server.url}, user)
        proxy = _proxy(context.cluster, server)
        pool = _pool(proxy, _tls_options(loaded, context.cluster) if server.scheme == "https" else {})
        headers = _impersonation(context.user)
        # Releases of the client differ in the name under which they keep the one header.
        for authorization in loaded.api_key.values():
            headers["Authorization"] = authorization
    except (ConfigException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise StackError(f'Cannot use context "{name}" of {kubeconfig}: {error}') from None
    return Connection(server.url.rstrip("/"), proxy._replace(auth=None).url if proxy else "", pool, headers, expires)


def _url(written: str) -> Url:
    return parse_url(written if "://" in written else f"http://{written}")


def _credentials(context: Context) -> tuple[Obj, datetime | None]:
    """Return the kubeconfig user with the credentials of its token file or plugin inlined, and their expiry time."""
    user = {key: value for key, value in context.user.items() if key not in ("exec", "tokenFile")}
    if "tokenFile" in context.user:
        user["token"] = Path(context.user["tokenFile"]).read_text()
    if "token" in user:
        user["token"] = user["token"].strip()
    if "exec" not in context.user or _WRITTEN_LOGINS & context.user.keys():
        return user, None
    status = _run_plugin(context)
    if status.get("token"):
        user["token"] = status["token"]
    if status.get("clientCertificateData"):
        user["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode())
        user["client-key-data"] = base64.b64encode(status["clientKeyData"].encode())
    expires = status.get("expirationTimestamp")
    return user, datetime.fromisoformat(expires).astimezone(UTC) if expires else None


def _run_plugin(context: Context) -> Obj:
    """Run the `exec` plugin and return its ExecCredential's status. Raise ValueError if it fails.

    The official client's loader is not used for this, because it continues anonymously after a failure.
    """
    plugin = context.user["exec"]
    try:
        cluster = ConfigNode("cluster", dict(context.cluster))
        status: Obj = ExecProvider(ConfigNode("exec", plugin), None, cluster).run()
        if not status.get("token") and not (status.get("clientCertificateData") and status.get("clientKeyData")):
            raise ValueError("it gave neither a token nor a certificate with its key")
    except (ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        hint = plugin.get("installHint") if isinstance(error, FileNotFoundError) else None
        advice = hint or "Run it yourself, or log in again."
        raise ValueError(f"its login plugin {plugin.get('command')} failed: {error}\n  {advice}") from None
    return status


def _load(cluster: Obj, user: Obj) -> Any:
    """Return the official client's configuration, which has the Authorization header and the files for TLS."""
    only_this_context = {
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "context", "context": {"cluster": "cluster", "user": "user"}}],
    }
    loaded = Configuration()
    KubeConfigLoader(only_this_context, "context").load_and_set(loaded)
    if "auth-provider" in user and not loaded.api_key:
        raise ValueError(
            f"its auth-provider {user['auth-provider'].get('name')} gave no token. Use an exec plugin in its place."
        )
    if not all(header.isprintable() and header.isascii() for header in loaded.api_key.values()):
        raise ValueError("its token has a line break or another character that is not valid in a token. Log in again.")
    return loaded


def _impersonation(user: Obj) -> urllib3.HTTPHeaderDict:
    """Return the headers for the user's `as` settings."""
    headers = urllib3.HTTPHeaderDict()
    for setting, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if setting in user:
            headers[header] = user[setting]
    for group in user.get("as-groups", []):
        headers.add("Impersonate-Group", group)
    for key, values in user.get("as-user-extra", {}).items():
        for value in values:
            headers.add(f"Impersonate-Extra-{quote(key, safe='')}", value)
    return headers


def _tls_options(loaded: Any, cluster: Obj) -> dict[str, Any]:
    # Python's default context is stricter than Go from 3.13 on, and rejects the CA of many older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not loaded.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif loaded.ssl_ca_cert:
        tls.load_verify_locations(loaded.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if loaded.cert_file:
        tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    return {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": cluster.get("tls-server-name")}


def _proxy(cluster: Obj, server: Url) -> Url | None:
    """Return the kubeconfig's `proxy-url`, or else the environment's proxy, or None if there is neither."""
    written = cluster.get("proxy-url") or environment_proxy(server)
    if not written:
        return None
    try:
        proxy = _url(written)
    except ValueError:
        raise ValueError("its proxy's address is not a URL. Check proxy-url and HTTPS_PROXY.") from None
    if proxy.scheme not in ("http", "https", "socks5", "socks5h"):
        raise ValueError(f"its proxy has the scheme {proxy.scheme}, expected http, https or socks5.")
    return proxy


def _pool(proxy: Url | None, tls_options: dict[str, Any]) -> urllib3.PoolManager:
    options = {"maxsize": CONNECTIONS, **tls_options}
    if proxy is None:
        return urllib3.PoolManager(**options)
    address = proxy._replace(auth=None)
    login = unquote(proxy.auth) if proxy.auth else None
    if proxy.scheme in ("http", "https"):
        return urllib3.ProxyManager(address.url, proxy_headers=urllib3.make_headers(proxy_basic_auth=login), **options)
    username, _, password = (login or "").partition(":")
    # With socks5h the proxy resolves the server's name, as it does for kubectl.
    return SOCKSProxyManager(address._replace(scheme="socks5h").url, username or None, password or None, **options)
