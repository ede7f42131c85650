workspace(name = "acme_ext_workspace")
