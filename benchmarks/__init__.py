"""The scripts behind the manual's figures. A dependency installs a package of this name too."""
