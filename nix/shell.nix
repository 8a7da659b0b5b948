{
  mkShell,
  gnumake,
  go_1_26,
  gopls,
}:

# templ is a tool in go.mod, and `make lint` builds its own linter.
mkShell {
  packages = [
    gnumake
    go_1_26
    gopls
  ];
}
