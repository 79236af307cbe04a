from edgehash.cli import main

main()
