import ssl
import subprocess


class Authority:
    """Issues certificates into a folder."""

    def __init__(self, folder, name="authority"):
        self.folder = folder
        self.file, self.key = self.make(name)

    def make(self, name, *options):
        files = str(self.folder / f"{name}.crt"), str(self.folder / f"{name}.key")
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-out",
                        files[0], "-keyout", files[1], *options], check=True, capture_output=True)
        return files

    def issue(self, name, hosts="IP:127.0.0.1"):
        return self.make(name, "-CA", self.file, "-CAkey", self.key, "-addext",
                         f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE")

    def client_context(self, identity=None):
        context = ssl.create_default_context(cafile=self.file)
        if identity:
            context.load_cert_chain(*identity)
        return context

    def redis_options(self, hosts="IP:127.0.0.1"):
        certificate, key = self.issue("redis", hosts)
        return ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file",
                self.file]

    def backend_settings(self):
        certificate, key = self.issue("as-client")
        return {"backend_tls": True, "backend_tls_ca_cert_file": self.file,
                "backend_tls_cert_file": certificate, "backend_tls_key_file": key}
