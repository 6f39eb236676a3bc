"""A certificate authority that writes its certificates to files."""

import trustme


class Authority:
    def __init__(self, folder, ca=None):
        self._folder, self._ca = folder, ca or trustme.CA()
        self.certificate = folder / "ca.crt"
        if ca is None:  # an existing authority's certificate is already there, and in use
            self._ca.cert_pem.write_to_path(self.certificate)

    def issue(self, name, group="shim-sandbox", hosts=("client.test",)):
        """The certificate and key files of a user in a group, or of a server known by `hosts`."""
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        issued = self._ca.issue_cert(*hosts, common_name=name, organization_name=group)
        issued.cert_chain_pems[0].write_to_path(certificate)
        issued.private_key_pem.write_to_path(key)
        return certificate, key
