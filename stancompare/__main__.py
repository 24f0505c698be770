from stancompare.cli import main

main()
