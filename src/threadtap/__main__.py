from threadtap.cli import main

main()
