from fairstream_eval.cli import main

raise SystemExit(main())
