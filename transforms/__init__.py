"""Pure changes to objects: no Pulumi and no I/O. Each factory yields transforms, and problems in what was declared."""
