from ra_ngcf.cli import main

main()
