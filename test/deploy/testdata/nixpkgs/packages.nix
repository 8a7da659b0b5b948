{ lib, system }:

let
  # The test writes this file: where Bash is, and the variables that find Go and its caches.
  host = builtins.fromJSON (builtins.readFile ./host.json);

  run =
    name: variables: script:
    derivation (
      host.env
      // variables
      // {
        inherit name system;
        builder = host.bash;
        args = [
          "-euo"
          "pipefail"
          "-c"
          # Nix kills a builder that closes its output, as the last command may
          # if Bash has let it take its place.
          "${script}\nexit"
        ];
      }
    );

  pkgs = {
    inherit lib;

    callPackage =
      file: overrides:
      let
        f = import file;
      in
      f (builtins.intersectAttrs (builtins.functionArgs f) pkgs // overrides);

    stdenv.buildPlatform.canExecute = other: other.system == system;
    stdenv.hostPlatform = {
      inherit system;
      isLinux = builtins.match ".*-linux" system != null;
    };

    writeShellScriptBin =
      name: text:
      run name { inherit text; } ''
        mkdir -p "$out/bin"
        printf '#!%s\n%s\n' "$builder" "$text" >"$out/bin/$name"
        chmod +x "$out/bin/$name"
      ''
      // {
        meta.mainProgram = name;
      };

    # A hook is here the text of a shell script.
    installShellFiles = ''
      installShellCompletion() {
        [[ $1 == --cmd ]]
        local command=$2 file
        shift 2
        while (($#)); do
          case $1 in
            --bash) file=bash-completion/completions/$command.bash ;;
            --fish) file=fish/vendor_completions.d/$command.fish ;;
            --zsh) file=zsh/site-functions/_$command ;;
            *) return 1 ;;
          esac
          mkdir -p "$out/share/''${file%/*}"
          cat "$2" >"$out/share/$file"
          shift 2
        done
      }
    '';
    versionCheckHook = ''
      [[ $("$out/bin/$mainProgram" "$versionCheckProgramArg") == *"$version"* ]]
    '';

    # An argument that is not listed is an error, so that none goes unheeded.
    buildGo126Module =
      {
        pname,
        version,
        src,
        vendorHash,
        subPackages,
        env,
        ldflags,
        nativeBuildInputs,
        postInstall,
        doCheck,
        doInstallCheck,
        nativeInstallCheckInputs,
        versionCheckProgramArg,
        meta,
      }:
      assert !doCheck && doInstallCheck;
      let
        # As in nixpkgs, it is Nix that compares this directory with vendorHash.
        goModules =
          run "${pname}-${version}-go-modules"
            {
              inherit src;
              outputHashMode = "recursive";
              outputHash = vendorHash;
            }
            ''go -C "$src" mod vendor -o "$out"'';
      in
      run "${pname}-${version}"
        (
          env
          // {
            inherit
              goModules
              ldflags
              src
              version
              versionCheckProgramArg
              ;
            inherit (meta) mainProgram;
            packages = map (path: "./${path}") subPackages;
          }
        )
        ''
          ${toString nativeBuildInputs}
          cp -R "$src" source
          chmod -R u+w source
          ln -s "$goModules" source/vendor
          GOBIN=$out/bin go -C source install -mod=vendor -trimpath -ldflags "$ldflags" $packages
          ${postInstall}
          ${toString nativeInstallCheckInputs}
        ''
      // {
        inherit meta;
      };
  };
in
pkgs
