"""Local servers, a stand-in gateway and demo data, all on 127.0.0.1."""
