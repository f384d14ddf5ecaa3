"""Device sign-in to a Crabfleet server. The token can publish desktops, and nothing else."""

import asyncio
import hashlib
import logging
import os
from pathlib import Path

import httpx
import typer

from relays.connect.errors import CannotShare

CONNECTOR = "api/connector/v1"
DEVICE_FLOW = "api/native/v1/auth"
RENEW_SECONDS = 3600

logger = logging.getLogger(__name__)


def client_for(server: str) -> httpx.AsyncClient:
    try:
        url = httpx.URL(server.strip() if "://" in server else f"https://{server.strip()}")
    except httpx.InvalidURL as error:
        raise CannotShare(f"--server is not an address: {error}") from error
    is_local = url.scheme == "http" and url.host in ("localhost", "127.0.0.1", "::1")
    if url.scheme != "https" and not is_local:
        raise CannotShare("--server must be an https:// address: your screen travels through it.")
    return httpx.AsyncClient(base_url=url, timeout=15)


async def sign_in(client: httpx.AsyncClient, name: str) -> None:
    """Leaves the client with a token: the last run's if it still works, or else a new one."""
    path = _token_path(client)
    if path.exists():
        client.headers["Authorization"] = f"Bearer {path.read_text()}"
        response = await client.post(f"{CONNECTOR}/auth/renew")
        if response.status_code != 401:
            response.raise_for_status()
            return
        del client.headers["Authorization"]
    token = await _approved_token(client, name)
    client.headers["Authorization"] = f"Bearer {token}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(token)


async def keep_signed_in(client: httpx.AsyncClient) -> None:
    while True:
        await asyncio.sleep(RENEW_SECONDS)
        try:
            response = await client.post(f"{CONNECTOR}/auth/renew")
        except httpx.TransportError:
            continue
        if response.status_code == 401:
            raise CannotShare("The server has signed this machine out. Start sharing again.")


async def _approved_token(client: httpx.AsyncClient, name: str) -> str:
    request = {"clientName": f"crabfleet share on {name}", "scope": "desktop:publish"}
    device = (await client.post(f"{DEVICE_FLOW}/device", json=request)).raise_for_status().json()
    logger.info("To publish this desktop, approve it at %s", device["verificationUri"])
    while True:
        await asyncio.sleep(device["intervalSeconds"])
        answer = await client.post(
            f"{DEVICE_FLOW}/token", json={"deviceCode": device["deviceCode"]}
        )
        if answer.status_code == 401:
            raise CannotShare("The sign-in link expired before it was approved.")
        if answer.status_code not in (202, 429):
            return str(answer.raise_for_status().json()["accessToken"])


def _token_path(client: httpx.AsyncClient) -> Path:
    server = hashlib.sha256(str(client.base_url).encode()).hexdigest()[:16]
    return Path(typer.get_app_dir("crabfleet")) / f"share-{server}.token"
