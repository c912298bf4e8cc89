from pcdet3d.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
