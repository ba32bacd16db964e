from secondkey_hook.cli import main

raise SystemExit(main())
