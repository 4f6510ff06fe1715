"""Cameras that speak TLS: real servers on loopback, with certificates as cameras have them."""

import hashlib
import json
import re
import shutil
import socket
import ssl
import subprocess
import threading
from collections import namedtuple
from contextlib import closing, contextmanager, suppress

import pytest
import yaml

import streamproc as sp
from streamproc.sources import Capture, Offline
from tests.sources.helpers import ffmpeg, pattern, read, source, watching
from tests.sources.test_web_cameras import PHOTO, serving, whole
from tests.support import need
from tests.support.rtsp import RtspCamera, free_port
from tests.support.scenes import until

Certificate = namedtuple("Certificate", "pem key fingerprint")
ASKS = 401, {"WWW-Authenticate": 'Basic realm="cam"'}, []


def certificate(folder, name, host, days):
    need(shutil.which("openssl"), "needs openssl")
    (folder / f"{name}.names").write_text(f"subjectAltName={host}")
    for step in (
        f"req -new -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.csr",
        f"x509 -req -in {name}.csr -signkey {name}.key -days {days} -extfile {name}.names -out {name}.pem",
    ):
        subprocess.run(["openssl", *step.split()], cwd=folder, check=True, capture_output=True)
    pem = folder / f"{name}.pem"
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem.read_text())).hexdigest()
    return Certificate(pem, folder / f"{name}.key", f"sha256:{digest}")


@pytest.fixture(scope="module")
def proper(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"), "proper", "IP:127.0.0.1", 2)


@pytest.fixture(scope="module")
def typical(tmp_path_factory):
    """It has expired, and is for another name."""
    return certificate(tmp_path_factory.mktemp("tls"), "typical", "DNS:ipcam", 0)


def showing(cert, ciphers=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert.pem, cert.key)
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    return context


def snapshots(request, _):
    return whole(PHOTO, "image/jpeg") if request.headers["Authorization"] else ASKS


def with_login(url):
    return url.replace("//", "//me:secret@")


@contextmanager
def listening(cert, port=0, reply=bytes):
    """A TLS port, and all that is said to it."""
    heard = []

    def serve():
        with suppress(OSError):
            while link := server.accept()[0]:
                with suppress(OSError), showing(cert).wrap_socket(link, server_side=True) as secure:
                    heard.append(secure.recv(9999))
                    secure.sendall(reply())

    with socket.create_server(("127.0.0.1", port)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1], heard


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
@pytest.mark.parametrize("trusted", ["nothing", "its own ca", "another fingerprint"])
def test_an_untrusted_camera_is_told_nothing_and_the_error_has_the_line_that_trusts_it(
    typical, proper, scheme, trusted
):
    options = {"its own ca": {"ca": typical.pem}, "another fingerprint": {"fingerprint": proper.fingerprint}}
    with listening(typical) as (port, heard), pytest.raises(sp.SourceError, match="not trusted") as error:
        read(f"{scheme}://me:secret@127.0.0.1:{port}/live/KEY", **options.get(trusted, {}))
    assert not any(heard)
    assert yaml.safe_load(str(error.value).partition("`uri`: ")[2]) == {"fingerprint": typical.fingerprint}


def test_the_flags_trust_a_camera(typical, proper, model, command):
    with serving(snapshots, tls=showing(typical)) as url:
        run = "run", with_login(url), "--model", model, "--headless"
        flag = re.search(r"--fingerprint \S+", command(*run, status=1)[1])[0]
        command(*run, *flag.split())
        command(*run, "--no-verify")
    with serving(snapshots, tls=showing(proper)) as url:
        command("run", with_login(url), *run[2:], "--ca", proper.pem)


def test_rsa_key_exchange_alone_will_do(proper):
    with serving(snapshots, tls=showing(proper, "AES128-SHA")) as url:
        for options in ({"ca": proper.pem}, {"verify": False}, {"fingerprint": proper.fingerprint}):
            assert len(read(with_login(url), **options)) == 1


def test_a_redirect_to_https_is_checked_and_one_back_to_http_gets_no_login(typical):
    def plain(request, _):
        logins.append(request.headers["Authorization"])
        return (302, {"Location": secure}, []) if request.path == "/cam" else ASKS

    def tls(request, number):
        return snapshots(request, number) if request.path == "/cam" else (302, {"Location": f"{url}/x"}, [])

    logins = []
    with serving(tls, tls=showing(typical)) as secure, serving(plain) as url:
        with pytest.raises(sp.SourceError, match=typical.fingerprint):
            read(with_login(url))
        assert len(read(with_login(url), fingerprint=typical.fingerprint)) == 1
        with pytest.raises(sp.SourceError, match="never from https to http"):
            read(with_login(f"{secure}/down"), fingerprint=typical.fingerprint)
    assert logins == [None] * 4


@pytest.mark.parametrize("ending", ["", "#EXT-X-ENDLIST"], ids=["live", "finished"])
def test_a_playlists_segments_are_checked(typical, ending):
    video = ffmpeg(pattern(10), "-c:v libx264 -preset ultrafast -f mpegts -")
    with serving(lambda *_: whole(video), tls=showing(typical)) as segment:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{segment}/KEY.ts\n{ending}".encode()
        with serving(lambda *_: whole(playlist)) as url:
            with pytest.raises(sp.SourceError, match=typical.fingerprint) as error:
                read(url)
            assert "KEY" not in str(error.value)
            if ending:
                assert len(read(url, fingerprint=typical.fingerprint)) == 10


def secure_camera(folder, cert):
    """A camera, and its rtsps, rtmps and https URLs."""
    camera = RtspCamera(folder, password="secret", hls=True, rtmp=True, running=False)
    rtsps, rtmps = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    secure = {"rtspEncryption": "optional", "rtmpEncryption": "optional", "hlsEncryption": True}
    secure |= {"rtspsAddress": rtsps, "rtmpsAddress": rtmps}
    for kind in ("rtsp", "rtmp", "hls"):
        secure |= {f"{kind}ServerCert": str(cert.pem), f"{kind}ServerKey": str(cert.key)}
    camera.settings.write_text(json.dumps(json.loads(camera.settings.read_text()) | secure))
    urls = f"rtsps://admin:secret@{rtsps}/cam", f"rtmps://{rtmps}/cam?user=admin&pass=secret"
    return camera, (*urls, camera.hls_url.replace("http:", "https:"))


def plays(url, **options):
    with closing(source(url, **options)) as stream:
        stream.open()
        with watching(stream) as watcher:
            return watcher.until(Capture, 20).frame.size == (320, 240)


def test_the_systems_authorities_are_trusted_by_default(tmp_path, proper, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(proper.pem))
    camera, urls = secure_camera(tmp_path, proper)
    with camera:
        camera.start()
        assert all(map(plays, urls))


def test_a_pinned_camera_plays_until_another_takes_its_place(tmp_path, typical, proper):
    camera, urls = secure_camera(tmp_path, typical)
    with camera:
        camera.start()
        assert all(plays(url, fingerprint=typical.fingerprint) for url in urls)
        assert plays(urls[0], verify=False)
        stream = source(urls[0], fingerprint=typical.fingerprint)
        stream.open()
        with watching(stream) as watcher:
            watcher.until(Capture)
            camera.restart()
            watcher.until(Offline)
            watcher.until(Capture)
            camera.kill()
            with listening(proper, int(re.search(r":(\d+)/", urls[0])[1])) as (_, heard):
                until(lambda: len(heard) > 1)
    assert not any(heard)


def test_a_fingerprint_may_be_written_as_openssl_prints_it(typical):
    asked = ["openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", typical.pem]
    printed = subprocess.check_output(asked, text=True).strip().partition("=")[2]
    with serving(snapshots, tls=showing(typical)) as url:
        assert len(read(with_login(url), fingerprint=printed)) == 1
        with pytest.raises(sp.ConfigError, match="64 hexadecimal digits"):
            read(url, fingerprint=printed[:-3])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_camera_with_tls_1_0_plays_once_it_is_pinned(proper):
    old = showing(proper, "DEFAULT:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1
    with serving(snapshots, tls=old) as url:
        with pytest.raises(sp.SourceError, match=f"outdated.*{proper.fingerprint}"):
            read(with_login(url), ca=proper.pem)
        assert len(read(with_login(url), fingerprint=proper.fingerprint)) == 1


def test_a_pinned_rtsps_camera_may_redirect_to_itself(typical):
    def moved():
        return f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: rtsps://127.0.0.1:{port}/there\r\n\r\n".encode()

    with listening(typical, reply=lambda: moved() if len(heard) == 1 else b"") as (port, heard):
        with closing(source(f"rtsps://127.0.0.1:{port}/here", fingerprint=typical.fingerprint)) as stream:
            stream.open()
        assert b"/here " in heard[0] and b"/there " in heard[1]
