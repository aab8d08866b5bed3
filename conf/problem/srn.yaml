name: srn
